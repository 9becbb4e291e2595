-- The relay's and the pruner's work on a Redis store. ARGV: the prefix, a chore, its arguments.
local prefix, chores = ARGV[1], {}
local inbox, outbox = prefix .. 'inbox', prefix .. 'outbox'
local PAGE = 1000 -- a script holds up every other client

local function set_of(words)
  local set = {}
  for _, word in ipairs(cjson.decode(words)) do set[word] = true end
  return set
end

function chores.read(relays, skip, limit)
  relays, skip, limit = set_of(relays), set_of(skip), tonumber(limit)
  local rows = {}
  for from = 0, redis.call('ZCARD', outbox .. ':order') - 1, PAGE do
    for _, member in ipairs(redis.call('ZRANGE', outbox .. ':order', from, from + PAGE - 1)) do
      local seq, relay = string.match(member, '^(%d+) (.*)$')
      if relays[relay] and not skip[seq] then
        table.insert(rows, { seq, relay, redis.call('HGET', outbox, seq) })
        if #rows == limit then return rows end
      end
    end
  end
  return rows
end

function chores.remove(seqs)
  for seq in pairs(set_of(seqs)) do
    redis.call('HDEL', outbox, seq)
    redis.call('ZREMRANGEBYSCORE', outbox .. ':order', seq, seq)
    redis.call('ZREM', outbox .. ':born', seq)
  end
end

function chores.raise_watermark(part, to_ms)
  if tonumber(redis.call('HGET', prefix .. 'watermark', part) or 0) < tonumber(to_ms) then
    redis.call('HSET', prefix .. 'watermark', part, to_ms)
  end
end

function chores.census(cutoff_ms)
  local oldest_ms = tonumber(cutoff_ms)
  for _, unfinished in ipairs({ outbox .. ':born', inbox .. ':parked' }) do
    oldest_ms = math.min(oldest_ms, tonumber(redis.call('ZRANGE', unfinished, 0, 0, 'WITHSCORES')[2] or oldest_ms))
  end
  local pruned_ms = redis.call('HGET', prefix .. 'watermark', 'pruned_ms') or 0
  return { oldest_ms, redis.call('ZCOUNT', inbox .. ':born', pruned_ms, '(' .. cutoff_ms), tonumber(pruned_ms) }
end

function chores.forget(before_ms)
  local keys = redis.call('ZRANGE', inbox .. ':born', '-inf', '(' .. before_ms, 'BYSCORE', 'LIMIT', 0, PAGE)
  if #keys > 0 then
    redis.call('HDEL', inbox, unpack(keys))
    redis.call('ZREM', inbox .. ':born', unpack(keys))
  end
  return #keys == PAGE
end

return chores[ARGV[2]](unpack(ARGV, 3))
