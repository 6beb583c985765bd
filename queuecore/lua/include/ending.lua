--#include follow_up
--#include listeners
--#include parents
--#include priority
-- What every final ending must settle: its listeners, the deduplication key and the parent.

local function take_key(key, id, rule)
  if rule.ttl and not rule.keepLastIfActive then
    call('SET', key, id, 'PX', text(rule.ttl))
  else
    call('SET', key, id)
  end
end

-- With keepLastIfActive, the last add that came while the owner ran becomes the next owner.
local function start_held_job(q, dedup_id)
  local held = q.base .. 'dn:' .. dedup_id
  local fields = call('HMGET', held, 'jid', 'name', 'opts')
  local id = fields[1]
  if not id then return end
  local spare_id = text(call('INCR', q.base .. 'id'))
  if call('EXISTS', q.base .. id) == 1 then id = spare_id end
  local opts = decode_object(fields[3])
  local delay = delay_left(opts, opts.delay)
  local priority = choose_priority(q, {priority = tonumber(opts.priority), band = opts.band})
  call('RENAME', held, q.base .. id)
  call('HDEL', q.base .. id, 'jid')
  call('HSET', q.base .. id, 'timestamp', now_text, 'delay', text(delay),
    'priority', text(priority), 'deid', dedup_id)
  call('SET', q.base .. 'de:' .. dedup_id, id)
  if q.groups then q.groups.expect(id, q.groups.named_in(fields[3])) end
  place_new(q, id, fields[2] or '', delay > 0 and now + delay, priority, opts.lifo == true)
end

-- A key with a TTL is a throttle and outlasts its job, unless `always`.
local function free_deduplication(q, id, dedup_id, always)
  local key = q.base .. 'de:' .. dedup_id
  local owner = try('GET', key)
  local is_released = owner == id and (always or call('PTTL', key) == -1)
  if is_released then call('DEL', key) end
  if is_released or not owner then start_held_job(q, dedup_id) end
end

-- `value` is the result or the reason. For a result too large for Lua, see child_completed.
-- A job that is cancelled `with_parent` leaves that parent as it is, ready for a retry of both.
-- Returns the options of a job that has not completed.
local function settle(q, id, state, value, with_parent)
  local key = q.base .. id
  if q.listeners and wants_ending(q, state) then note_ending(q, id, state) end
  if q.groups and state ~= 'completed' then q.groups.finish({id}, state == 'failed') end
  local fields = state == 'completed' and call('HMGET', key, 'deid', 'parentKey', 'parent')
    or call('HMGET', key, 'deid', 'parentKey', 'parent', 'opts')
  if fields[1] then free_deduplication(q, id, fields[1], state == 'cancelled') end
  if with_parent or not fields[2] then return fields[4] end
  if state == 'completed' then
    child_completed(key, fields[2], fields[3], value)
  else
    child_failed(key, fields[2], fields[3], value)
  end
  return fields[4]
end

-- The caller has taken the job out of `active`, or the state `from`, and enters it in `failed`.
local function record_failure(q, id, reason, attempts_made, exhausted, from)
  local key = q.base .. id
  call('HSET', key, 'failedReason', reason, 'finishedOn', now_text, 'atm', attempts_made)
  call('HDEL', key, 'defa')
  local opts = settle(q, id, 'failed', reason)
  emit(q, 'failed', 'jobId', id, 'failedReason', reason, 'prev', from or 'active')
  if exhausted then emit(q, 'retries-exhausted', 'jobId', id, 'attemptsMade', attempts_made) end
  try('HINCRBY', q.base .. 'metrics:failed', 'count', '1')
  follow_up(q, id, opts, reason)
end

-- The caller has taken the job out of the state `from`. Returns its options.
local function record_cancel(q, id, created, from, with_parent)
  call('HSET', q.base .. id, 'ext.cancelled', created, 'finishedOn', now_text)
  call('ZADD', q.base .. 'ext:cancelled', now_text, id)
  local opts = settle(q, id, 'cancelled', 'cancelled', with_parent)
  -- BullMQ clients know no such state. This event ends their wait for the job.
  emit(q, 'failed', 'jobId', id, 'failedReason', 'cancelled', 'prev', from)
  return opts
end
