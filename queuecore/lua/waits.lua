#!lua flags=no-writes
-- Counts the suspended jobs in one slice of a state by what they wait for.
-- ARGV: 'delayed' or 'waiting-children', the first rank from the far end, and how many jobs to look at.
-- Returns {how many there were, rows}. A row is the kind, a signal's or step's name, the count, and
--   the soonest end or 0.
--#include suspend

local state, first, count = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
if call('HEXISTS', base .. 'meta', 'ext.hasWaits') == 0 then return {0, {}} end

-- Scores, and two fields of each job, would cost more than all the rest.
local ids = call('ZRANGE', base .. state, text(-first - count), text(-first - 1))
local rows, by_name = {}, {}
for _, id in ipairs(ids) do
  local wait = try('HEXISTS', base .. id, 'ext.waitingFor') == 1 and open_wait(base .. id)
  if wait then
    local kind = tostring(wait.kind)
    for _, name in ipairs(type(wait.signals) == 'table' and wait.signals or {wait.step}) do
      -- The repeats of a step count as one.
      name = kind == 'signal' and tostring(name) or tostring(name):gsub('#%d+$', '')
      local row = by_name[kind .. ' ' .. name]
      if not row then
        row = {kind, name, 0, 0}
        by_name[kind .. ' ' .. name], rows[#rows + 1] = row, row
      end
      row[3] = row[3] + 1
      if row[4] == 0 and wait['until'] and state == 'delayed' then
        row[4] = due_of(call('ZSCORE', base .. state, id))
      end
    end
  end
end
return {#ids, rows}
