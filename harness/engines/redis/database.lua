-- The harness's view of a Redis store. ARGV: the prefix, a request, its arguments as JSON.
local prefix, requests = ARGV[1], {}
local witness = prefix .. 'witness' -- a list; a witness's id is its place, from 1

function requests.witnesses(after, ids, op_ids, limit)
  local found, rows = {}, {}
  if after then
    for n, text in ipairs(redis.call('LRANGE', witness, after, after + limit - 1)) do found[after + n] = text end
  end
  for _, op_id in ipairs(op_ids) do
    for id in string.gmatch(redis.call('HGET', witness .. ':ids', op_id) or '', '%d+') do
      table.insert(ids, tonumber(id))
    end
  end
  for _, id in ipairs(ids) do found[id] = redis.call('LINDEX', witness, id - 1) or nil end
  for id, text in pairs(found) do table.insert(rows, { id, text }) end
  return rows
end

function requests.work()
  local op_ids = {}
  for n, body in ipairs(redis.call('HVALS', prefix .. 'outbox')) do op_ids[n] = cjson.decode(body).key end
  return { redis.call('LLEN', witness), op_ids }
end

function requests.parked()
  local rows = {}
  for n, key in ipairs(redis.call('ZRANGE', prefix .. 'inbox:parked', 0, -1)) do
    rows[n] = { key, redis.call('HGET', prefix .. 'inbox', key) }
  end
  return rows
end

function requests.unpark(key)
  if redis.call('ZREM', prefix .. 'inbox:parked', key) == 1 then
    redis.call('HDEL', prefix .. 'inbox', key)
    redis.call('ZREM', prefix .. 'inbox:born', key)
  end
end

return requests[ARGV[2]](unpack(cjson.decode(ARGV[3])))
