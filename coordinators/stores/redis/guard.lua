-- What a workload's script sees as `redis` and `refuse`. ARGV[1] is the prefix of every key.
local prefix = ARGV[1]
local run = { writes = 0, code = '' }

local function returns_old_value(command)
  for n = 4, #command do
    if string.upper(tostring(command[n])) == 'GET' then return true end
  end
end

local function try(...)
  local command = { ... }
  local name = string.upper(tostring(command[1]))
  local shape = COMMANDS[name]
  if not shape then error(name .. ' is not among the commands that a workload may use', 3) end
  local effect, last_key, key_step = unpack(shape)
  if run.read_only and effect ~= 'reads' then error('an invariant must only read, but this uses ' .. name, 3) end
  for n = 2, last_key < 0 and #command or math.min(last_key + 1, #command), key_step do
    command[n] = prefix .. DATA .. command[n]
  end
  local answer = redis.pcall(unpack(command, 1, select('#', ...)))
  if type(answer) == 'table' and answer.err then return answer, true end
  local changed = (answer and answer ~= 0) or (name == 'SET' and returns_old_value(command))
  if effect == 'writes' or (effect == 'may write' and changed) then run.writes = run.writes + 1 end
  return answer
end

local guarded = { error_reply = redis.error_reply, status_reply = redis.status_reply, sha1hex = redis.sha1hex }

function guarded.pcall(...)
  return (try(...))
end

function guarded.call(...)
  local answer, failed = try(...)
  if failed then
    run.code = string.match(answer.err, '^%u*')
    error(answer.err, 2)
  end
  return answer
end

local function refuse(reason)
  run.refusal = tostring(reason or 'refused')
  error(run.refusal, 0)
end

-- Lua's own conversion keeps only 14 digits.
local function digits(number)
  if number ~= number or math.abs(number) == math.huge then error('returned ' .. tostring(number), 0) end
  return string.format(number % 1 == 0 and '%.0f' or '%.17g', number)
end
