#!lua flags=no-writes
-- Reads schedulers until a budget of bytes is spent. ARGV: their ids.
-- Returns {now, rows}. A row is {due time of the newest run ('' if there is no such scheduler),
--   the scheduler's fields, that run's state, that run's opts}.
--#include state

local rows, budget = {}, 1048576
for i, id in ipairs(ARGV) do
  local due, key = call('ZSCORE', base .. 'repeat', id), base .. 'repeat:' .. id
  local fields = due and try('HGETALL', key) or {}
  rows[i] = {'', {}, 'unknown', ''}
  if due then
    local run = 'repeat:' .. id .. ':' .. text(due)
    local opts = try('HGET', base .. run, 'opts')
    rows[i] = {text(due), fields.err and {} or fields, (state_of(run, 'delayed')),
      type(opts) == 'string' and opts or ''}
  end
  for _, value in ipairs(fields) do budget = budget - #value end
  if budget <= 0 then break end
end
return {now, rows}
