--#include ending
--#include delete
-- What each operator action does to one job, which has already left its state.
-- `job` has id, key, state, priority and parent_key.

local FINISHED = {completed = true, failed = true, cancelled = true}

-- A parent that was cancelled, or failed by a child, has not run: it still needs its children.
local function needs_children(id, key, state)
  if state == 'cancelled' then return call('EXISTS', key .. ':dependencies') == 1 end
  -- The jobs of a flow never have a counted id, which spares all others the lookups.
  if state ~= 'failed' or id:find('^%d+$') then return false end
  local culprit = try('ZRANGE', key .. ':unsuccessful', '0', '0')[1]
  return try('EXISTS', key .. ':dependencies', culprit or key .. ':dependencies') ~= 0
    and (call('HGET', key, 'failedReason') or ''):sub(1, 6) == 'child '
end

local function clear_ending(id, key, state, parent_key)
  if state == 'failed' then
    call('HDEL', key, 'finishedOn', 'processedOn', 'failedReason')
  elseif state == 'completed' then
    call('HDEL', key, 'finishedOn', 'processedOn', 'returnvalue')
    call('ZREM', base .. 'ext:expiry', id)
  else
    call('HDEL', key, 'finishedOn', 'processedOn', 'failedReason', 'ext.cancelled')
  end
  if parent_key then child_revived(key, parent_key) end
end

-- Takes back a job's ending. Returns true if it must first wait for children.
local function revive(q, id, state, parent_key, reset)
  local key = base .. id
  local waits = needs_children(id, key, state)
  clear_ending(id, key, state, parent_key)
  if reset then call('HDEL', key, 'atm', 'ats') end
  if waits then
    call('ZADD', base .. 'waiting-children', now_text, id)
    emit(q, 'waiting-children', 'jobId', id)
  end
  return waits
end

local function start_at(q, job, due, lifo, stay_delayed)
  if due > now or stay_delayed then
    call('HSET', job.key, 'delay', text(math.max(due - now, 0)))
    return make_delayed(q, job.id, due)
  end
  call('HSET', job.key, 'delay', '0', 'ext.readyOn', now_text)
  make_ready(q, job.id, job.priority, lifo and job.priority == 0)
  emit(q, 'waiting', 'jobId', job.id, 'prev', job.state)
end

local actions = {}

function actions.retry(q, job, options, due)
  if revive(q, job.id, job.state, job.parent_key, options.reset) then return end
  -- A batch keeps its order, so only a single retry honours `lifo`.
  start_at(q, job, due, options.single and decode_object(call('HGET', job.key, 'opts')).lifo == true)
end

function actions.reschedule(q, job, options, due)
  if FINISHED[job.state] and revive(q, job.id, job.state, job.parent_key) then return end
  start_at(q, job, due, false, options.stay_delayed)
end

function actions.promote(q, job)
  start_at(q, job, now)
end

function actions.prioritize(q, job, options)
  note_named_priority(q, options)
  call('HSET', job.key, 'priority', text(options.priority))
  if job.state == 'waiting' or job.state == 'prioritized' then
    make_ready(q, job.id, options.priority, options.lifo)
  end
end

function actions.cancel(q, job)
  if job.state == 'active' then
    call('DEL', job.key .. ':lock')
    try('SREM', base .. 'stalled', job.id)
  end
  call('HSET', job.key, 'ext.cancelled', job.created, 'finishedOn', now_text)
  call('ZADD', base .. 'ext:cancelled', now_text, job.id)
  settle(q, job.id, 'cancelled', 'cancelled')
  -- BullMQ clients know no such state. This event ends their wait for the job.
  emit(q, 'failed', 'jobId', job.id, 'failedReason', 'cancelled', 'prev', job.state)
end

function actions.delete(q, job)
  delete_jobs(q, {job.id}, 'remove')
  emit(q, 'removed', 'jobId', job.id, 'prev', job.state == 'waiting' and 'wait' or job.state)
end
