--#include delete
--#include suspend
-- Deciding whether a new job with a deduplication id is added.

local function deduplication_owner(q, key)
  local owner = call('GET', key)
  -- A key that never expires and whose owner is gone would block its id forever.
  return owner and (call('PTTL', key) ~= -1 or call('EXISTS', q.base .. owner) == 1) and owner
end

-- Returns nil if the job is to be added. Otherwise returns the owner's id, and whether the job
-- is to be held until the owner has finished.
local function deduplicate(q, id, rule, due)
  local key = q.base .. 'de:' .. rule.id
  -- An imported copy is always added. The last of several holds the id, since it runs last.
  local owner = not rule.is_copy and deduplication_owner(q, key)
  if not owner then return take_key(key, id, rule) end
  local function announce(survivor, loser)
    emit(q, 'deduplicated', 'jobId', survivor, 'deduplicationId', rule.id, 'deduplicatedJobId', loser)
  end
  local extends = rule.ttl and rule.extend and not rule.keepLastIfActive
  if rule.replace or rule.reschedule then write_arrivals(q) end

  -- A suspended job is among the delayed, but it has begun, and counts as running.
  local has_begun = (rule.replace or rule.reschedule or rule.keepLastIfActive) and open_wait(q.base .. owner)

  if rule.replace and not has_begun and call('ZREM', q.base .. 'delayed', owner) == 1 then
    if extends or not rule.ttl then take_key(key, id, rule) else call('SET', key, id, 'KEEPTTL') end
    delete_jobs(q, {owner}, 'replace')
    emit_removed(q, owner, 'delayed')
    return announce(id, owner)
  end
  if rule.keepLastIfActive and (has_begun or call('LPOS', q.base .. 'active', owner)) then
    call('PERSIST', key)
    announce(owner, id)
    return owner, true
  end
  if rule.replace then return owner end
  if extends then take_key(key, owner, rule) end
  announce(owner, id)
  if rule.reschedule and due and not has_begun and call('ZREM', q.base .. 'delayed', owner) == 1 then
    call('HSET', q.base .. owner, 'delay', text(due - now))
    make_delayed(q, owner, due)
  end
  return owner
end
