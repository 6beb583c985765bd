--#include groups
-- The jobs of a paused name. A claim that meets one parks it in the name's line, where it stays a
-- ready job. After the resume they return to the places that they had.

-- `g` is the job's group, if it has one, and then the job has left that line but is still listed.
local function park(groups, id, name, g, place, rank)
  if g then
    if g.limits.ordered then g.head = id end
    groups.defer_in(g, id)
  else
    place = text(groups.records.next_place())
    groups.lines.list(id, '', place, rank)
  end
  call('ZADD', groups.lines.name_key(name), place, id)
end

-- Returns a slice of the jobs of a resumed name, newest first, to the front.
-- Returns whether any name has more of them.
local function unpark_slice(q)
  local SLICE_JOBS = 250
  local groups, name = q.groups, nil
  local names, lines = groups.settings.names or {}, groups.lines
  for candidate, paused_at in pairs(names) do
    if not paused_at then name = candidate end
  end
  if not name then return false end
  local parked = call('ZPOPMAX', lines.name_key(name), text(SLICE_JOBS))
  local ids, grouped = {}, {}
  for i = 1, #parked / 2 do ids[i] = parked[2 * i - 1] end
  local ranks = lines.ranks_of(ids)
  for i, id in ipairs(ids) do
    local group_name, place, rank = try('HGET', base .. id, 'ext.line'), parked[2 * i], ranks[i]
    if type(group_name) ~= 'string' then
      lines.unlist(id, rank)
    elseif group_name == '' then
      call('HDEL', base .. id, 'ext.line')
      lines.unlist(id, rank)
      restore_ready(q, id, rank)
    else
      grouped[#grouped + 1] = id
      lines.insert(groups.records.edit(group_name), id, place, rank)
    end
  end
  groups.vacate(grouped)
  q.wake = true
  if #parked == 2 * SLICE_JOBS then return true end
  names[name] = nil
  groups.save_settings()
  groups.records.state()  -- So that the save deletes it, if nothing else needs it.
  for _, paused_at in pairs(names) do
    if not paused_at then return true end
  end
  return false
end
