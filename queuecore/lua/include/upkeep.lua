--#include group_turns
--#include queue
-- What a queue needs from its workers. It is cheap for an idle queue.

local LOOKED_AT_LEASES = 1000

local function first_score(key)
  return tonumber(try('ZRANGE', base .. key, '0', '0', 'WITHSCORES')[2])
end

-- The ms until a claim is worth trying, or -1.
local function next_claim(q)
  if not q.paused and can_pop(q) then return 0 end
  local due = first_score('delayed')
  due = due and due_of(due)
  if q.groups and not q.paused then due = sooner_for_groups(q, due) end
  return due and math.max(due - now, 0) or -1
end

local function may_have_expired_leases()
  local locks = try('LRANGE', base .. 'active', '0', text(LOOKED_AT_LEASES))
  if not locks[1] then return false end
  for i, id in ipairs(locks) do locks[i] = base .. id .. ':lock' end
  return #locks > LOOKED_AT_LEASES or call('EXISTS', unpack(locks)) < #locks
end

-- Whoever applies retention also finishes the actions that were interrupted.
local function is_retention_due()
  if call('EXISTS', base .. 'ext:expiry', base .. 'ext:pending-actions') > 0 then
    for _, key in ipairs({'ext:expiry', 'ext:pending-actions'}) do
      if (first_score(key) or math.huge) <= now then return true end
    end
  end
  local sets = {'completed', 'failed', 'ext:cancelled'}
  local policies = call('HMGET', base .. 'meta',
    'ext.retention.completed', 'ext.retention.failed', 'ext.retention.cancelled')
  for i, set in ipairs(sets) do
    local oldest = policies[i] and first_score(set)
    if oldest then
      local policy = decode_object(policies[i])
      if oldest <= now - (tonumber(policy.age) or math.huge)
        or call('ZCARD', base .. set) > (tonumber(policy.count) or math.huge) then return true end
    end
  end
  return false
end
