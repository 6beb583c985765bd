#!lua flags=allow-oom
-- An operator's change to a group, to the default limits, or to a job name.
-- ARGV: sender, call number, verb, the group's or the job's name ('' for the default), then for
--   'limit' the limits as JSON, with null to unset one. The other verbs are 'pause', 'resume',
--   'unblock', 'pause_name', 'resume_name', and 'continue', which does another slice of the work.
-- Returns {1 if it changed something or -1 if too many names are paused, 1 if work is left}.
--#include receipt
--#include queue
--#include group_upkeep

local verb, name, argument = ARGV[3], ARGV[4], ARGV[5]

local earlier = earlier_reply()
if earlier then return earlier end

local q = open_queue(base)
local adds_setting = verb == 'pause' or verb == 'pause_name'
  or verb == 'limit' and argument:gsub('"[%w_]+":null,?', '') ~= '{}'
if not (q.groups or adds_setting) then return {0, 0} end
ensure_queue(q)
local groups = groups_of(q)
local settings, records = groups.settings, groups.records

-- Returns the limits after the change, or false if there are none, and whether they differ.
local function merge(limits)
  local merged, differs = {}, false
  for field, value in pairs(limits or {}) do merged[field] = value end
  for field, value in pairs(cjson.decode(argument)) do
    if value == cjson.null then value = nil end
    differs = differs or cjson.encode({value}) ~= cjson.encode({merged[field]})
    merged[field] = value
  end
  return next(merged) and merged or false, differs
end

local function set_default_limits()
  local limits, differs = merge(settings.limits)
  if not differs then return false end
  records.set_defaults(limits or nil)
  groups.save_settings()
  if call('EXISTS', records.keys.records) == 1 then call('HSET', records.keys.state, 'review', '0') end
  return true
end

local function set_own_limits(g)
  local function count_sized()
    return g.own and rawget(g.own, 'max_size') and 1 or 0
  end
  local others, limits, differs = (settings.sized or 0) - count_sized(), merge(g.own)
  records.set_own_limits(g, limits)
  settings.sized = others + count_sized() > 0 and others + count_sized() or nil
  groups.use()
  groups.save_settings()
  review_group(groups, g)
  return differs
end

local changed
if verb == 'limit' then
  if name == '' then changed = set_default_limits() else changed = set_own_limits(records.edit(name)) end
elseif verb == 'pause' or verb == 'resume' then
  local g = records.edit(name)
  changed, g.is_paused = g.is_paused ~= (verb == 'pause'), verb == 'pause'
  -- Whoever pauses a group, cancels its jobs and resumes it does not mean to pass its limits.
  if verb == 'resume' and not changed and (g.stopping or g.stopping_ids) then
    changed, g.stopping, g.stopping_ids = true, false, nil
  end
  if verb == 'resume' and g.held_until > now then changed, g.held_until = true, 0 end
  if changed then groups.use() end
elseif verb == 'unblock' then
  local g = records.get(name)
  changed = g.blocked_at
  if changed then groups.finish({g.head}) end
elseif verb ~= 'continue' then
  local names, count = settings.names or {}, 0
  for _ in pairs(names) do count = count + 1 end
  changed = (verb == 'pause_name') == not names[name]
  if changed then
    if names[name] == nil and count >= tonumber(argument) then return {-1, 0} end
    settings.names, names[name] = names, verb == 'pause_name' and now
    groups.save_settings()
  end
end

local has_more = review_slice(groups) or unpark_slice(q)
close_queues()
return keep_reply({changed and 1 or 0, has_more and 1 or 0})
