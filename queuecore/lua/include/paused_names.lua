--#include groups
-- The jobs of a paused name. A claim that meets one parks it in the name's line, where it stays a
-- ready job. After the resume they return to the places that they had, in slices, while claims go on.

-- `g` is the job's group, if it has one, and then the job has left that line but is still listed.
local function park(groups, id, name, g, place, rank)
  if g then
    if g.limits.ordered then g.head = id end
    groups.defer_in(g, id)
  else
    place = text(groups.records.next_place())
    groups.lines.list(id, '', place, rank)
  end
  call('ZADD', groups.lines.name_key(name, g), place, id)
end

-- Puts back the jobs of a ZPOPMIN or ZPOPMAX on one of a name's lines. Returns their number.
local function unpark(q, parked)
  local lines, ids, grouped = q.groups.lines, {}, {}
  for i = 1, #parked / 2 do ids[i] = parked[2 * i - 1] end
  local ranks = lines.ranks_of(ids)
  for i, id in ipairs(ids) do
    local group_name, rank = try('HGET', base .. id, 'ext.line'), ranks[i]
    if type(group_name) ~= 'string' then
      lines.unlist(id, rank)
    elseif group_name == '' then
      call('HDEL', base .. id, 'ext.line')
      lines.unlist(id, rank)
      restore_ready(q, id, rank)
    else
      grouped[#grouped + 1] = {id, group_name, parked[2 * i], rank}
    end
  end
  q.groups.reline(grouped)
  return #ids
end

-- Returns a slice of the jobs of a resumed name, and whether any name has more of them.
-- Those with no group go to the front of a list, so the newest must go first.
local function unpark_slice(q)
  local SLICE_JOBS = 250
  local groups, name = q.groups, nil
  local names, name_key = groups.settings.names or {}, groups.lines.name_key
  for candidate, paused_at in pairs(names) do
    if not paused_at then name = candidate end
  end
  if not name then return false end
  q.wake = true
  local left = SLICE_JOBS - unpark(q, call('ZPOPMIN', name_key(name, true), text(SLICE_JOBS)))
  if left == 0 or unpark(q, call('ZPOPMAX', name_key(name), text(left))) == left then return true end
  names[name] = nil
  groups.save_settings()
  groups.records.state()  -- So that the save deletes it, if nothing else needs it.
  for _, paused_at in pairs(names) do
    if not paused_at then return true end
  end
  return false
end
