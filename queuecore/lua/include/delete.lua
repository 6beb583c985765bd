--#include ending
--#include remove_on_fail
-- Deleting jobs. Every path that deletes one comes here, and has taken it out of its state.

local delete_jobs

-- A call trims this many jobs more than it has finished, so that a backlog shrinks.
local EXTRA_TRIMS = 200

-- At once, and not at its next claim: a ready parent would be taken by the same drain.
local function fail_parent(prefix, id, reason)
  local key = prefix .. id
  local fields = try('HMGET', key, 'timestamp', 'finishedOn', 'atm')
  if not fields[1] or fields[2] then return end
  if call('ZREM', prefix .. 'waiting-children', id) == 0 then
    return call('HSETNX', key, 'defa', reason)
  end
  local q = open_queue(prefix)
  record_failure(q, id, reason, fields[3] or '0', false, 'waiting-children')
  if remove_on_fail(key) == 0 then return delete_jobs(q, {id}, 'option') end
  try('ZADD', prefix .. 'failed', now_text, id)
end

local function how_deleted(cause)
  return ({
    clean = 'cleaned away', drain = 'drained', obliterate = 'deleted with its queue',
    policy = 'deleted by a retention policy', option = 'deleted by a removal option',
    replace = 'replaced by another job',
  })[cause] or 'removed'
end

local function child_deleted(q, key, parent_key, parent_json, cause)
  local prefix, id, flags = parent_of(parent_key, parent_json)
  local parent_goes_too = cause == 'parent' or cause == 'obliterate' and prefix == q.base
  if not prefix or parent_goes_too then return end
  local was_needed = try('SREM', parent_key .. ':dependencies', key) == 1
    or try('ZREM', parent_key .. ':unsuccessful', key) == 1
  if not was_needed then return end
  local effect = effect_on_parent(flags, cause)
  local reason = format('child %s was %s before it completed', key, how_deleted(cause))
  if effect ~= 'fails' then return go_on_without(key, prefix, id, effect, reason) end
  -- While the child is listed here, no worker of any kind can complete the parent.
  try('ZADD', parent_key .. ':unsuccessful', now_text, key)
  fail_parent(prefix, id, reason)
end

-- `cause` is 'remove' (by its id), 'parent' (with its parent), or one that how_deleted knows.
function delete_jobs(q, ids, cause)
  -- A finished job can own only a deduplication key with a TTL, which retention must not cut short.
  local frees_key = cause ~= 'option' and cause ~= 'policy'
  local prefix, keys, count, reserved = q.base, {}, 0, @RESERVED_IDS@
  for i = 1, #ids do
    local id = ids[i]
    local key = prefix .. id
    local fields = try('HMGET', key, 'deid', 'parentKey', 'parent')
    if fields[1] and frees_key and try('GET', prefix .. 'de:' .. fields[1]) == id then
      call('DEL', prefix .. 'de:' .. fields[1], prefix .. 'dn:' .. fields[1])
    end
    if fields[2] then child_deleted(q, key, fields[2], fields[3], cause) end
    -- BullMQ lets a job be called "meta" or "events". Such an id goes, but never the queue's key.
    if not reserved[id] then
      keys[count + 1], keys[count + 2], keys[count + 3] = key, key .. ':logs', key .. ':dependencies'
      keys[count + 4], keys[count + 5] = key .. ':processed', key .. ':failed'
      keys[count + 6], count = key .. ':unsuccessful', count + 6
    end
  end
  if q.groups then q.groups.finish(ids) end
  if q.listeners then
    for i = 1, #ids do keep_for_listeners(q, prefix .. ids[i], 'RENAME') end
  end
  call_keys('UNLINK', keys)
  if call('EXISTS', prefix .. 'ext:expiry') == 1 then call_many('ZREM', prefix .. 'ext:expiry', ids) end
end

local function emit_removed(q, id, state)
  emit(q, 'removed', 'jobId', id, 'prev', state_in_events(state))
end

-- Deletes the oldest of a finished set beyond a count or an age (ms), at most `most` of them.
local function trim_finished(q, key, count, age, most)
  local excess = count and call('ZCARD', key) - count or 0
  if age then excess = math.max(excess, call('ZCOUNT', key, '-inf', text(now - age))) end
  excess = math.min(excess, most)
  if excess <= 0 then return 0 end
  local ids = call('ZRANGE', key, '0', text(excess - 1))
  call('ZREMRANGEBYRANK', key, '0', text(excess - 1))
  delete_jobs(q, ids, 'option')
  return excess
end
