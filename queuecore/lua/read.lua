#!lua flags=no-writes
-- Reads jobs until a budget of bytes is spent; the client asks again for the rest.
-- ARGV: largest field to return (-1 for none), the likely state or '', then the ids.
-- Returns {now, rows}. A row is {state, score, ms left on the lease, fields, omitted fields,
--   what holds a ready job back}; its fields are empty if there is no hash, and 0 if the key is
--   of another type.
--#include state
--#include fields
--#include group_records

local max_bytes, likely = tonumber(ARGV[1]), ARGV[2] ~= '' and ARGV[2] or nil
local FIRST_ID = 3
local rows, budget = {}, MAX_BYTES
local settings, records

-- {the cause, the group's name or the job's, the group's head}, or false.
local function hold_on(id)
  if not settings then
    local stored = try('HGET', base .. 'meta', 'ext.groups')
    settings = type(stored) == 'string' and decode_object(stored) or {}
    records = next(settings) and group_records(base, settings)
  end
  if not records then return false end
  local name, group = unpack(try('HMGET', base .. id, 'name', 'ext.line'))
  if settings.names and settings.names[name] then return {'name', name} end
  local g = group and group ~= '' and records.get(group)
  local cause = g and records.hold(g)
  return cause and {cause, group, records.awaited(g) or false} or false
end

for at = FIRST_ID, #ARGV do
  local id = ARGV[at]
  local fields, omitted, bytes = {}, {}, 0
  if max_bytes >= 0 then fields, omitted, bytes = read_fields(base .. id, max_bytes) end
  local state, score = state_of(id, likely)
  local lease = state == 'active' and call('PTTL', base .. id .. ':lock') or -2
  local held = max_bytes >= 0 and (state == 'waiting' or state == 'prioritized') and hold_on(id)
  rows[#rows + 1] = {state, score or '', lease, fields or 0, omitted or {}, held}
  budget = budget - (bytes or 0)
  if budget <= 0 then break end
end
return {now, rows}
