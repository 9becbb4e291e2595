-- A number that only rises. It follows the clock, so it does so even after Redis has lost its data.
local function next_serial(key)
  local time = redis.call('TIME')
  local last = tonumber(redis.call('GET', key) or 0)
  local serial = string.format('%.0f', math.max(last + 1, time[1] * 1000000 + time[2]))
  redis.call('SET', key, serial)
  return serial
end
