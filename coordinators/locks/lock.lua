-- Both kinds of lock. ARGV: the prefix, a verb, the lock's key, its owner, the TTL in milliseconds.
-- The owner is an operation, so asking twice, as after a lost answer, gives the same token.
local prefix, verb, key, owner, ttl_ms = unpack(ARGV)
local holder, token = prefix .. 'holder:' .. key, prefix .. 'token:' .. key
local queue, alive = prefix .. 'queue:' .. key, prefix .. 'alive:' .. key
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local verbs = {}

function verbs.check()
  return redis.call('GET', holder) == owner and redis.call('GET', token)
end

function verbs.take()
  if redis.call('SET', holder, owner, 'NX', 'PX', ttl_ms) then return next_serial(token) end
  return verbs.check()
end

function verbs.renew()
  return verbs.check() and redis.call('PEXPIRE', holder, ttl_ms)
end

local function leave_queue(waiter)
  redis.call('ZREM', queue, waiter)
  redis.call('HDEL', alive, waiter)
end

-- A waiter that has not asked for a whole TTL loses its place.
local function first_waiter()
  while true do
    local first = redis.call('ZRANGE', queue, 0, 0)[1]
    if not first or tonumber(redis.call('HGET', alive, first) or 0) >= now_ms then return first end
    leave_queue(first)
  end
end

function verbs.take_in_turn()
  if redis.call('ZSCORE', queue, owner) then redis.call('HSET', alive, owner, now_ms + ttl_ms) end
  local held = verbs.check() or ((first_waiter() or owner) == owner and verbs.take())
  if held then
    leave_queue(owner)
  else
    local last = redis.call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2]
    redis.call('ZADD', queue, 'NX', (last or 0) + 1, owner)
    redis.call('HSET', alive, owner, now_ms + ttl_ms)
  end
  return held
end

function verbs.release()
  return verbs.check() and redis.call('DEL', holder)
end

function verbs.pass_on()
  local released = verbs.release()
  leave_queue(owner)
  local first = first_waiter()
  if first and redis.call('EXISTS', holder) == 0 then redis.call('PUBLISH', prefix .. 'turn', first) end
  return released
end

return verbs[verb]()
