--#include ending
--#include delete
-- What each operator action does to one job, which has already left its state.
-- `job` has id, key, state, score, priority, parent_key and dedup_id.

local FINISHED = {completed = true, failed = true, cancelled = true}
local MAX_CHECKED_CHILDREN, ORPHANS_SECONDS = 100, '600'

-- A parent cannot complete before its children, so it does not run again before them either.
local function needs_children(id, key, state)
  return (state == 'cancelled' or may_be_parent(id)) and has_needed_children(key)
end

local function has_lost_a_child(key)
  local culprits = try('ZRANGE', key .. ':unsuccessful', '0', text(MAX_CHECKED_CHILDREN - 1))
  return culprits[1] and try('EXISTS', unpack(culprits)) ~= #culprits
end

-- Jobs of this batch that have taken their id back. They may still look finished.
local retaken = {}

-- An unfinished job holds its deduplication id, so one that runs again takes it back.
-- Returns false if another job holds it. A key with a TTL only throttles adds, and bars no retry.
local function retake_deduplication(id, dedup_id)
  local key = base .. 'de:' .. dedup_id
  local owner = try('GET', key)
  retaken[id] = owner == id
  if owner == id or owner and call('PTTL', key) ~= -1 then return true end
  if type(owner) == 'string' then
    local fields = try('HMGET', base .. owner, 'timestamp', 'finishedOn')
    if retaken[owner] or fields[1] and not fields[2] then return false end
  end
  local rule = decode_object(call('HGET', base .. id, 'opts')).de
  if type(rule) ~= 'table' then rule = {} end
  local ttl = tonumber(rule.ttl)
  take_key(key, id, {ttl = ttl and ttl >= 1 and ttl, keepLastIfActive = rule.keepLastIfActive})
  retaken[id] = true
  return true
end

-- Why a finished job cannot run again. If it can, the caller must go on to revive it.
local function reserve_revival(id, state, dedup_id)
  local key = base .. id
  if needs_children(id, key, state) and has_lost_a_child(key) then return 'lost_child' end
  if dedup_id and not retake_deduplication(id, dedup_id) then return 'duplicate' end
end

local function clear_ending(id, key, state, parent_key)
  if state == 'failed' then
    call('HDEL', key, 'finishedOn', 'processedOn', 'failedReason', 'ext.rescheduledTo', 'ext.waitingFor')
  elseif state == 'completed' then
    call('HDEL', key, 'finishedOn', 'processedOn', 'returnvalue')
    call('ZREM', base .. 'ext:expiry', id)
  else
    call('HDEL', key, 'finishedOn', 'processedOn', 'failedReason', 'defa',
      'ext.cancelled', 'ext.cancelledWith', 'ext.rescheduledTo', 'ext.waitingFor')
  end
  if parent_key then child_revived(key, parent_key) end
end

-- Takes back a job's ending. Returns true if it must first wait for children, and then for `due`.
local function revive(q, id, state, parent_key, reset, due)
  local key = base .. id
  local waits = needs_children(id, key, state)
  if q.listeners then keep_for_listeners(q, key, 'COPY') end
  clear_ending(id, key, state, parent_key)
  if reset then call('HDEL', key, 'atm', 'ats') end
  if waits then
    if due then call('HSET', key, 'ext.rescheduledTo', text(due)) end
    make_waiting_for_children(q, id)
  end
  return waits
end

local function start_at(q, job, due, lifo, stay_delayed)
  if due > now or stay_delayed then
    call('HSET', job.key, 'delay', text(math.max(due - now, 0)))
    return make_delayed(q, job.id, due)
  end
  call('HSET', job.key, 'delay', '0', 'ext.readyOn', now_text)
  push_ready(q, job.id, job.priority, lifo and job.priority == 0)
  emit(q, 'waiting', 'jobId', job.id, 'prev', job.state)
end

local actions = {}

function actions.retry(q, job, options, due)
  if options.forget then  -- A retry from one of its steps: see rewinding.py.
    call_many('HDEL', job.key, options.forget)
    call_many('HSET', job.key, options.fields)
  end
  if options.with_parent then due = tonumber(call('HGET', job.key, 'ext.cancelledWith')) or due end
  if revive(q, job.id, job.state, job.parent_key, options.reset, due > now and due) then return end
  -- A batch keeps its order, so only a single retry honours `lifo`.
  start_at(q, job, due, options.single and decode_object(call('HGET', job.key, 'opts')).lifo == true)
end

function actions.reschedule(q, job, options, due)
  if FINISHED[job.state] and revive(q, job.id, job.state, job.parent_key, false, due) then return end
  start_at(q, job, due, false, options.stay_delayed)
end

function actions.promote(q, job)
  start_at(q, job, now)
end

function actions.prioritize(q, job, options)
  note_named_priority(q, options)
  call('HSET', job.key, 'priority', text(options.priority))
  if job.state == 'waiting' or job.state == 'prioritized' then
    push_ready(q, job.id, options.priority, options.lifo)
  end
end

function actions.cancel(q, job, options)
  if job.state == 'active' then
    if call('DEL', job.key .. ':lock') == 1 then
      if q.concurrency then keep_queue_slot(job.id, 'GT') end
      if q.groups then q.groups.await_stop(job.id) end
    end
    try('SREM', base .. 'stalled', job.id)
  end
  if options.with_parent then
    -- A retry of the parent brings this job back, with its due time.
    local due = job.state == 'delayed' and due_of(job.score) or 0
    call('HSET', job.key, 'ext.cancelledWith', text(due))
  end
  record_cancel(q, job.id, job.created, job.state, options.with_parent)
end

-- For the client, which has yet to delete the children that were added since it last looked.
local function leave_lists(key, name)
  for _, tail in ipairs({':dependencies', ':processed', ':failed', ':unsuccessful'}) do
    if call('EXISTS', key .. tail) == 1 then
      local kept = base .. name .. redis.sha1hex(key) .. tail
      call('RENAME', key .. tail, kept)
      call('EXPIRE', kept, ORPHANS_SECONDS)
    end
  end
end

function actions.delete(q, job, options)
  if options.orphans then leave_lists(job.key, options.orphans) end
  delete_jobs(q, {job.id}, options.with_parent and 'parent' or 'remove')
  emit_removed(q, job.id, job.state)
end
