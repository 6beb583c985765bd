#!lua flags=no-writes
-- Counts the ready jobs in ranges of priorities. The range from 0 is the waiting jobs.
-- ARGV: each range's first and last priority.
--#include ready

local waiting = count_ready(function(command, name) return call(command, base .. name) end)
local counts = {}
for at = 1, #ARGV, 2 do
  local first, last = tonumber(ARGV[at]), tonumber(ARGV[at + 1])
  counts[#counts + 1] = first == 0 and waiting or count_prioritized(base, first, last)
end
return counts
