--#include adopt
--#include deduplicate
-- Whether new jobs fit under a maximum size. A size counts every job that has not finished, so
-- no retry, stall or promotion can raise it.

local function is_bounded(q)
  local settings = q.groups and q.groups.settings
  return q.max_size or settings and (settings.sized or settings.limits and settings.limits.max_size)
end

local function queue_size(prefix)
  local size = call('LLEN', prefix .. 'active') + call('ZCARD', prioritized_set(prefix))
    + call('ZCARD', prefix .. 'delayed') + call('ZCARD', prefix .. 'waiting-children')
  for _, list in ipairs(waiting_lists(prefix)) do size = size + call('LLEN', list) end
  for _, set in ipairs({lined_sets(prefix)}) do size = size + call('ZCARD', set) end
  return size
end

-- The limits that a new job counts against. `needed` adds up over the script's jobs.
local function size_limits(q, plan)
  local max = tonumber(q.max_size)
  q.size_limit = q.size_limit or max and {queue = q.base, max = max, size = queue_size(q.base), needed = 0}
  local limits, g = {q.size_limit}, plan.group and q.groups and q.groups.records.get(plan.group)
  if g and g.limits.max_size then
    g.size_limit = g.size_limit or {
      queue = q.base, group = g.name, max = g.limits.max_size, needed = 0,
      size = g.ready + g.running + g.deferred - (g.blocked_at and 1 or 0),
    }
    limits[#limits + 1] = g.size_limit
  end
  return limits
end

local counted = {}

-- How many of `count` jobs with one plan would be stored. A duplicate takes no room.
local function count_new(q, plan, count)
  if not (plan.id or plan.dedup) then return count end
  local key, parent = plan.id and q.base .. plan.id, plan.parent
  if key and (counted[key] or call('EXISTS', key) == 1) then return 0 end
  if key and parent and parent.resumed and call('EXISTS', parent.key) == 1 and is_done_with(key, parent) then
    return 0
  end
  if plan.dedup and not plan.dedup.is_copy then
    local dedup_key = q.base .. 'de:' .. plan.dedup.id
    if counted[dedup_key] or deduplication_owner(q, dedup_key) then return 0 end
    counted[dedup_key] = true
  elseif not key then
    return count
  end
  if key then counted[key] = true end
  return 1
end

-- A running job that adds children takes room itself. If all the room went to such jobs, or to those
-- behind them in an ordered group, none could ever end. So each may have one unfinished child.
local function is_owed_room(q, parent, limit)
  if not (parent and parent.resumed) or call('EXISTS', parent.key .. ':lock') == 0 then return false end
  local prefix, id = parent_of(parent.key, parent.json)
  if prefix ~= q.base or limit.group and q.groups.name_of(id) ~= limit.group then return false end
  local dependencies = parent.key .. ':dependencies'
  return call('SCARD', dependencies) == call('SISMEMBER', dependencies, hold_of(parent.key))
end

-- Counts jobs against their limits. If not all fit, returns the tightest limit and how many do.
local function take_room(q, plan, count)
  local new, full, fitting = count_new(q, plan, count), nil, count
  for _, limit in ipairs(new > 0 and size_limits(q, plan) or {}) do
    if limit.needed == 0 and is_owed_room(q, plan.parent, limit) then
      limit.owed = plan.has_children and math.huge or 1  -- A child needs its own children.
    end
    local room = math.max(math.max(limit.max - limit.size, limit.owed or 0) - limit.needed, 0)
    if room < math.min(new, fitting) then full, fitting = limit, room end
    limit.needed = limit.needed + new
  end
  return full, fitting
end

-- As room.py reads it.
local function limit_row(limit)
  return {limit.queue, limit.group or false, limit.max, limit.size, limit.needed}
end
