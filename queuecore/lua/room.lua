#!lua flags=no-writes
-- How much room some jobs would take, for an add that is too large for one call.
-- ARGV: a plan (see add.lua) and its number of jobs, for each plan.
-- Returns a row for each limit that they count against: see limit_row.
--#include room

local limits, seen = {}, {}
for at = 1, #ARGV, 2 do
  local plan = decode_object(ARGV[at])
  local q = open_queue(plan.queue or base)
  if is_bounded(q) then
    take_room(q, plan, tonumber(ARGV[at + 1]))
    for _, limit in ipairs(size_limits(q, plan)) do
      if not seen[limit] then limits[#limits + 1], seen[limit] = limit, true end
    end
  end
end
for i, limit in ipairs(limits) do limits[i] = limit_row(limit) end
return limits
