--#include base
-- Taking ids out of the middle of a list that may be very long.

local GAP = '0:gap'  -- no job can have this id
local ACTIVE_PAGE = 500
-- From so many ids in a list of this length on, one pass is cheaper than a search for each.
local MANY_IDS, LONG_LIST = 12, 1000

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

-- One pass over a long `active`, in place of a search for each of many ids.
local function leave_in_one_pass(active, length, ids, first)
  local absent, positions = {}, {}
  for i = first, #ids do absent[ids[i]] = true end
  -- From both ends inwards, since short jobs finish at the new end while long ones fill the rest.
  local pages = math.ceil(length / ACTIVE_PAGE)
  for turn = 0, pages - 1 do
    local start = ACTIVE_PAGE * (turn % 2 == 0 and pages - 1 - turn / 2 or (turn - 1) / 2)
    local page = call('LRANGE', active, text(start), text(start + ACTIVE_PAGE - 1))
    for i = 1, #page do
      local id = page[i]
      if absent[id] then absent[id], positions[#positions + 1] = nil, start + i - 1 end
    end
    if not next(absent) then break end
  end
  remove_positions(active, positions)
  return absent
end

-- Takes the ids out of `active`, and returns the set of those that were not in it.
local function leave_active(ids)
  local active, count, absent = base .. 'active', #ids, {}
  local first = 1
  if count > 1 then
    -- Jobs mostly finish in the order of their claims, and are then the end of the list.
    local tail = call('LRANGE', active, text(-count), '-1')
    local size = #tail
    while first <= size and tail[size - first + 1] == ids[first] do first = first + 1 end
    if first > 1 then call('LTRIM', active, '0', text(-first)) end
  end
  local length = count - first >= MANY_IDS and call('LLEN', active) or 0
  if length > LONG_LIST then return leave_in_one_pass(active, length, ids, first) end
  for i = first, count do
    if call('LREM', active, '-1', ids[i]) == 0 then absent[ids[i]] = true end
  end
  return absent
end
