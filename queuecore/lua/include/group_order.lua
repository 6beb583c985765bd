--#include group_lines
-- The places in an ordered group that do not follow from a job's arrival.

-- A place ahead of all the jobs that have one.
local function front_place(groups, g)
  return math.min(groups.lines.oldest(g) or groups.records.next_place(), g.kept_place or math.huge) - 1
end

-- The place of an unfinished job, or nil unless its group is ordered. A head has none stored.
local function place_in_order(groups, id)
  local name = groups.name_of(id)
  local g = name and groups.records.get(name)
  if not (g and g.limits.ordered) then return nil end
  if g.head ~= id then return groups.lines.kept_place_of(g, id) or groups.lines.place_of(g, id) or nil end
  local created = tonumber(call('HGET', base .. id, 'timestamp')) or now
  return text(math.min(front_place(groups, g), created * PLACE_STEP - 1))
end

-- A job and a descendant behind it would wait for each other. So the descendant, which has just
-- joined the line, goes right ahead of it, and both stay ahead of the jobs that came later.
local function pass_ancestors(groups, prefix, g, id, rank)
  local MAX_ANCESTORS, ROOM_FOR_DESCENDANTS = 10, 131072
  local lines, key, limit = groups.lines, prefix .. id, math.huge
  for _ = 1, MAX_ANCESTORS do
    key = try('HGET', key, 'parentKey')
    if type(key) ~= 'string' then break end
    if key:sub(1, #prefix) == prefix then
      local ancestor = key:sub(#prefix + 1)
      local place = lines.kept_place_of(g, ancestor) or lines.place_of(g, ancestor)
      if ancestor == g.head and g.blocked_at then
        groups.finish({ancestor})
      elseif ancestor == g.head then
        groups.drop_head(groups.records.edit(g.name))
        if not place then
          place = text(front_place(groups, g))
          lines.keep_place(g, ancestor, place)
        end
      end
      limit = math.min(limit, tonumber(place) or limit)
    end
  end
  if limit == math.huge or (tonumber(lines.place_of(g, id)) or 0) < limit then return end

  local plain, kept, _, ranked = lines.keys(g)
  local last = limit - ROOM_FOR_DESCENDANTS
  for _, set in ipairs({plain, kept, ranked}) do
    local ahead = call('ZREVRANGEBYSCORE', set, '(' .. text(limit), text(last), 'WITHSCORES', 'LIMIT', '0', '1')
    last = tonumber(ahead[2]) or last
  end
  local place = text(math.min(last + 1, limit - 1))
  lines.insert(g, id, place, rank)
  lines.list(id, g.name, place, rank)
  g.is_line_changed = true
end
