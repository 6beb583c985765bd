#!lua flags=no-writes
-- One page of ids from a list state, in serving order. A list has no scores to resume from,
-- so the cursor names anchors, which are jobs of the previous page, and where they stood.
-- ARGV: 'waiting' or 'active', count, time of the previous page, then id and depth per anchor.
--   A depth counts from the end that is served.
-- Returns {now, depth of the first id, ids as JSON, 1 if more follow, 1 if the state has lined jobs}.
--#include ready

local state, count, since = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local anchors = {}
for at = 4, #ARGV, 2 do anchors[#anchors + 1] = {id = ARGV[at], depth = tonumber(ARGV[at + 1])} end

local MAX_CHAIN_GAP = 20
-- How far a page may have shifted to be found by reading, and to be found by searching.
local NEAR_SHIFT, FAR_SHIFT = 2000, 20000
local MAX_SEARCHED = 600000

local lists, size = {}, 0
for i, key in ipairs(state == 'active' and {base .. 'active'} or waiting_lists(base)) do
  lists[i] = {key = key, start = size, length = call('LLEN', key)}
  size = size + lists[i].length
end

local function slice(first, length)
  local ids, found = {}, 0
  for _, list in ipairs(lists) do
    local from = math.max(first - list.start, 0)
    local to = math.min(first + length - list.start, list.length)
    if from < to then
      local part = call('LRANGE', list.key, text(-to), text(-from - 1))
      for i = #part, 1, -1 do
        found = found + 1
        ids[found] = part[i]
      end
    end
  end
  return ids
end

local function depth_by_search(id, most)
  for _, list in ipairs(lists) do
    local position = call('LPOS', list.key, id, 'RANK', '-1', 'MAXLEN', text(most))
    if position then return list.start + list.length - position - 1 end
  end
end

-- A job that was claimed or moved since the last page has a new place, and is no anchor.
local function has_moved(id)
  local times = try('HMGET', base .. id, 'processedOn', 'ext.readyOn', 'ats')
  local ran = times[1] or times[3] and call('HGET', base .. 'meta', 'ext.retriedOn')
  return math.max(tonumber(ran) or 0, tonumber(times[2]) or 0) > since
end

-- Anchors that kept their place are still in order, and no gap between two of them has grown.
-- The longest such chain outvotes a job that moved without a trace. Returns the depth after it.
local function depth_after(depths)
  local chain, best = {}, nil
  for _, anchor in ipairs(anchors) do
    local depth = depths[anchor.id]
    if depth and not has_moved(anchor.id) then
      local link = {depth = depth, shift = depth - anchor.depth, length = 1}
      for i = #chain, math.max(#chain - MAX_CHAIN_GAP, 1), -1 do
        local other = chain[i]
        if other.depth < depth and other.shift >= link.shift then
          link.length = math.max(link.length, other.length + 1)
        end
      end
      chain[#chain + 1] = link
      if not best or link.length > best.length or link.length == best.length and depth < best.depth then
        best = link
      end
    end
  end
  return best and best.depth + 1
end

local function anchors_around(low, high)
  local first, depths = math.max(low, 0), {}
  for i, id in ipairs(slice(first, high - first)) do depths[id] = first + i - 1 end
  return depths
end

local function resume_depth()
  local last_id, last_depth = anchors[#anchors].id, anchors[#anchors].depth
  if slice(last_depth, 1)[1] == last_id and not has_moved(last_id) then return last_depth + 1 end
  local span = last_depth - anchors[1].depth + 1
  local depth = depth_after(anchors_around(last_depth - span - NEAR_SHIFT, last_depth + NEAR_SHIFT))
  if depth then return depth end
  -- The page has shifted far. Each search is slow on a long list, so only a few anchors are tried,
  -- and only ones whose job has not run since.
  local tries = math.max(math.floor(MAX_SEARCHED / (last_depth + FAR_SHIFT)), 1)
  for i = #anchors, 1, -1 do
    local id = anchors[i].id
    if call('EXISTS', base .. id) == 1 and not has_moved(id) then
      local found = depth_by_search(id, last_depth + FAR_SHIFT)
      if found then return depth_after(anchors_around(found - span, found + span)) or 0 end
      tries = tries - 1
      if tries == 0 then break end
    end
  end
  return 0
end

local start = anchors[1] and resume_depth() or 0
-- A long list is much cheaper to send as one string.
return {now, start, cjson.encode(slice(start, count)), start + count < size and 1 or 0,
  lined_in_use(state) and 1 or 0}
