--#include base
-- Taking ids out of the middle of a list that may be very long.

local GAP = '0:gap'  -- no job can have this id

-- Positions count from the left. One LREM from the nearer end closes all the gaps.
local function remove_positions(list, positions)
  local count = #positions
  if count == 0 then return end
  local length = call('LLEN', list)
  local lowest = length
  for i = 1, count do lowest = math.min(lowest, positions[i]) end
  if lowest == length - count then
    call('LTRIM', list, '0', text(-count - 1))
    return
  end
  for i = 1, count do call('LSET', list, text(positions[i]), GAP) end
  call('LREM', list, text(lowest < length / 2 and count or -count), GAP)
end
