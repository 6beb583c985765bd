#!lua flags=no-writes
-- Reads jobs until a budget of bytes is spent; the client asks again for the rest.
-- ARGV: largest field to return (-1 for none), the likely state or '', then the ids.
-- Returns {now, rows}. A row is {state, score, ms left on the lease, fields, omitted fields};
--   its fields are empty if there is no hash, and 0 if the key is of another type.
--#include state
--#include fields

local most_bytes, likely = tonumber(ARGV[1]), ARGV[2] ~= '' and ARGV[2] or nil
local FIRST_ID = 3
local rows, budget = {}, MAX_BYTES
for at = FIRST_ID, #ARGV do
  local id = ARGV[at]
  local fields, omitted, bytes = {}, {}, 0
  if most_bytes >= 0 then fields, omitted, bytes = read_fields(base .. id, most_bytes) end
  local state, score = state_of(id, likely)
  local lease = state == 'active' and call('PTTL', base .. id .. ':lock') or -2
  rows[#rows + 1] = {state, score or '', lease, fields or 0, omitted or {}}
  budget = budget - (bytes or 0)
  if budget <= 0 then break end
end
return {now, rows}
