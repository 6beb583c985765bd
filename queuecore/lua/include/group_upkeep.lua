--#include paused_names
-- The work on groups that no move of a job sets off. Each function does one slice of it.

-- Applies the limits in force to a group, after they have changed.
local function review_group(groups, g)
  if g.blocked_at and not groups.blocks_on_failure(g) then groups.finish({g.head}) end
end

-- A change of the default limits is followed by a walk over all groups. Its cursor is in Redis, so
-- workers complete it if the client that began it has died. Returns whether there is more.
local function review_slice(groups)
  local SLICE_GROUPS = '400'
  local records = groups.records
  local cursor = call('HGET', records.keys.state, 'review')
  if not cursor then return false end
  local found = call('HSCAN', records.keys.records, cursor, 'COUNT', SLICE_GROUPS)
  for i = 1, #found[2], 2 do review_group(groups, records.edit(found[2][i])) end
  if found[1] == '0' then
    call('HDEL', records.keys.state, 'review')
    return false
  end
  call('HSET', records.keys.state, 'review', found[1])
  return true
end

-- BullMQ's clients finish, recover, retry and delete jobs without telling their group.
local function audit_slice(groups)
  local SLICE_JOBS, INTERVAL_MS = '200', 900
  local state = groups.records.keys.state
  if call('EXISTS', groups.slots, groups.deferred) == 0
    or (tonumber(call('HGET', state, 'audited')) or 0) > now - INTERVAL_MS then return end

  local function audit(id, name, has_slot)
    local key = base .. id
    if has_slot and call('EXISTS', key .. ':lock') == 1 then return end
    local fields = try('HMGET', key, 'opts', 'finishedOn')
    if groups.named_in(fields[1]) ~= name then
      groups.finish({id})
    elseif fields[2] then
      local has_failed = call('ZSCORE', base .. 'failed', id)
      if not (has_failed and groups.is_blocking(id)) then groups.finish({id}, has_failed) end
    elseif has_slot and not call('LPOS', base .. 'active', id) or groups.is_blocking(id) then
      groups.defer(id)
    end
  end

  -- Heads have a hash of their own, so that a million delayed jobs do not put off their check.
  for _, kind in ipairs({'slots', 'heads', 'deferred'}) do
    local found = call('HSCAN', groups[kind], call('HGET', state, kind) or '0', 'COUNT', SLICE_JOBS)
    call('HSET', state, kind, found[1], 'audited', now_text)
    for i = 1, #found[2], 2 do audit(found[2][i], found[2][i + 1], kind == 'slots') end
  end
end

local function keep_groups(q)
  local MAX_EXPIRED = '500'
  local groups = q.groups
  groups.records.refile_due(groups.records.keys.expiry, MAX_EXPIRED)
  audit_slice(groups)
  if not review_slice(groups) then unpark_slice(q) end
end
