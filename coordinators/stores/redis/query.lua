-- Runs a workload's set-up or invariant, and answers with rows. ARGV[2] is "read" for an invariant.
run.read_only = ARGV[2] == 'read'

local function cell(value)
  return type(value) == 'number' and { digits(value) } or tostring(value)
end

local result = script(guarded, {}, refuse)
if type(result) == 'table' and result.err then return result end
local rows = {}
for name, item in pairs(type(result) == 'table' and result or { result or nil }) do
  local row = type(name) == 'string' and { name } or {}
  for _, value in pairs(type(item) == 'table' and item or { item }) do table.insert(row, cell(value)) end
  table.insert(rows, row)
end
return rows
