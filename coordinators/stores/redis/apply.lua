-- One write of a Redis store: the checks, then the workload's script, then our records.
-- ARGV[2] describes it; the values of request.params follow.
local request = cjson.decode(ARGV[2])
local inbox, entry, fence = prefix .. 'inbox', request.entry, request.fence

local function params()
  local values, known = {}, {}
  for n, param in ipairs(request.params or {}) do
    local name, kind, text = param[1], param[2], ARGV[n + 2]
    known[name] = true
    if kind == 'number' then values[name] = tonumber(text)
    elseif kind == 'boolean' then values[name] = text == '1'
    elseif kind == 'string' then values[name] = text end
  end
  return setmetatable(values, { __index = function(_, name)
    if not known[name] then error('no parameter or returned column is named ' .. tostring(name), 2) end
  end })
end

local function is_utf8(text)
  local tail = '[\128-\191]'
  for _, character in ipairs({
    '[\194-\223]', '\224[\160-\191]', '[\225-\236\238\239]' .. tail, '\237[\128-\159]',
    '\240[\144-\191]' .. tail, '[\241-\243]' .. tail .. tail, '\244[\128-\143]' .. tail,
  }) do
    text = string.gsub(text, character .. tail, '.')
  end
  return not string.find(text, '[\128-\255]')
end

-- As coordinators.codec writes it.
local function encode(name, value)
  if type(value) == 'number' then return digits(value) end
  if type(value) == 'boolean' or (type(value) == 'string' and is_utf8(value)) then return cjson.encode(value) end
  if type(value) ~= 'string' then error('returned a ' .. type(value) .. ' as ' .. name, 0) end
  local hex = string.gsub(value, '.', function(byte) return string.format('%02x', string.byte(byte)) end)
  return '{"$":"bytes","text":"' .. hex .. '"}'
end

local function act(columns)
  local result = script(guarded, params(), refuse)
  if run.refusal then refuse(run.refusal) end -- the script caught its own refusal
  if type(result) ~= 'table' then return end
  if result.err then refuse((string.gsub(result.err, '^ERR ', ''))) end
  for name, value in pairs(result) do
    if type(name) == 'string' and string.find(name, '^[%a_][%w_]*$') and string.lower(name) ~= 'op_id' then
      table.insert(columns, '"' .. string.lower(name) .. '":' .. encode(name, value))
    end
  end
end

local function remember(text)
  redis.call('HSET', inbox, entry.key, text)
  redis.call('ZADD', inbox .. ':born', entry.born_ms, entry.key)
end

if entry then
  local recorded = redis.call('HGET', inbox, entry.key)
  if recorded then return { 'duplicate', recorded } end
  local watermark_ms = redis.call('HGET', prefix .. 'watermark', entry.watermark)
  if tonumber(entry.born_ms) < tonumber(watermark_ms or 0) then return { 'stale', '' } end
end

if fence then
  local highest = redis.call('HGET', prefix .. 'fence', fence.lock)
  if tonumber(fence.token) < tonumber(highest or 0) then return { 'fenced', '' } end
  redis.call('HSET', prefix .. 'fence', fence.lock, fence.token)
end
if request.checks_only then return { 'done', '{}' } end

local columns = { request.columns }
local succeeded, problem = pcall(act, columns)
if not succeeded then
  problem = run.refusal or tostring(problem)
  if run.writes == 0 then return { run.refusal and 'refused' or 'error', problem, run.code } end
  -- Redis rolls nothing back. This takes the inbox's key, so that no retry makes those writes again.
  local halfway = cjson.encode({ 'halfway', problem, run.writes }) .. '\n'
  if entry then remember(halfway) end
  return { 'duplicate', halfway }
end

local returned = '{' .. table.concat(columns, ',') .. '}'
if request.witness then
  local id, index = redis.call('RPUSH', prefix .. 'witness', request.witness), prefix .. 'witness:ids'
  redis.call('HSET', index, request.op_id, (redis.call('HGET', index, request.op_id) or '') .. ' ' .. id)
end
if entry then
  remember(entry.text .. '\n' .. returned)
  if entry.parked then redis.call('ZADD', inbox .. ':parked', entry.born_ms, entry.key) end
end
for _, message in ipairs(request.messages) do
  local relay, born_ms, body = unpack(message)
  if returned ~= '{}' then body = string.gsub(body, '{}}$', function() return returned .. '}' end) end
  local seq = next_serial(prefix .. 'outbox:seq')
  redis.call('HSET', prefix .. 'outbox', seq, body)
  redis.call('ZADD', prefix .. 'outbox:order', seq, seq .. ' ' .. relay)
  redis.call('ZADD', prefix .. 'outbox:born', born_ms, seq)
end
return { 'done', returned }
