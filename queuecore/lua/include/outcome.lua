--#include claim
--#include ending
--#include suspend
-- Storing any outcome of a job that has left `active`.

local function complete(q, id, result, plan)
  if plan.written then
    if result ~= '' then call('HSET', base .. id, 'returnvalue', result) end
    call('HSET', base .. id, 'finishedOn', now_text, 'atm', plan.atm)
    -- The job may have got another parent since its claim: see large_result.lua.
    if plan.written == call('HGET', base .. id, 'parentKey') then
      settle(q, id, 'completed', false)
    else
      settle(q, id, 'completed', nil)
    end
    return emit(q, 'completed', 'jobId', id, 'returnvalue', 'null', 'prev', 'active', 'omitted', '1')
  end
  local is_heard = q.listeners and wants_ending(q, 'completed')
  if is_heard or not plan.discard then
    call('HSET', base .. id, 'returnvalue', result, 'finishedOn', now_text, 'atm', plan.atm)
  end
  if is_heard or plan.linked then settle(q, id, 'completed', result) end
  emit(q, 'completed', 'jobId', id, 'returnvalue', result, 'prev', 'active')
end

local function store_traces(id, plan)
  if plan.traces then
    call('HSET', base .. id, 'stacktrace', plan.traces, 'ext.errorClasses', plan.classes)
  end
end

local function requeue(q, id, note, plan)
  if plan.waits then return suspend(q, id, note, plan) end
  local key = base .. id
  store_traces(id, plan)
  if plan.group_hold then groups_of(q).hold(id, plan.group_hold) end
  if plan.noted then call('HSET', key, 'ext.note', note, 'ext.notedOn', plan.noted) end
  if plan.crash_group then call('HSET', key, 'ext.crashGroup', plan.crash_group) end
  if plan.atm then call('HSET', key, 'atm', plan.atm, 'failedReason', note) end
  if plan.delay > 0 then
    call('HSET', key, 'delay', text(plan.delay))
    make_delayed(q, id, now + plan.delay)
  else
    -- A retry goes behind the delayed jobs that are due by now.
    if plan.atm and not q.promoted then promote_due(q) end
    local priority = tonumber(call('HGET', key, 'priority')) or 0
    push_ready(q, id, priority, plan.front or plan.lifo and priority == 0)
    emit(q, 'waiting', 'jobId', id, 'prev', 'active')
  end
end

local function store_failure(q, id, reason, plan)
  store_traces(id, plan)
  if plan.redo then call('HSET', base .. id, plan.redo, '1') end
  record_failure(q, id, reason, plan.atm, plan.exhausted)
end

-- The job was claimed, but never started.
local function store_cancel(q, id, reason)
  local key = base .. id
  call('HSET', key, 'failedReason', reason)
  call('HDEL', key, 'processedOn', 'pb')
  follow_up(q, id, record_cancel(q, id, call('HGET', key, 'timestamp'), 'active'), reason)
end

-- By the plan's `to`.
local STORE = {completed = complete, failed = store_failure, queue = requeue, ['ext:cancelled'] = store_cancel}
