--#include parents
-- Jobs that wait in the middle of their handler. The fields are described in model/workflow.py.

-- The due time of a wait with no timeout: the last day of 2199.
local NEVER = 7258032000000

-- For a job that has left `active`. What it waits for may have come since its worker looked.
local function suspend(q, id, mark, plan)
  local key = q.base .. id
  local fields = call('HMGET', key, 'priority', 'defa', 'ext.lastSignal')
  local due = plan.due or NEVER
  local is_over = fields[2] or due <= now or plan.children and not has_needed_children(key)
    or plan.last_signal and plan.last_signal ~= (tonumber(fields[3]) or 0)
  if not q.has_waits then q.has_waits = call('HSET', q.base .. 'meta', 'ext.hasWaits', '1') end  -- See waits.lua.
  -- It got through this stretch, so the crashes of a long life do not add up against it.
  call('HDEL', key, 'stc', 'ext.crashGroup')
  if is_over then
    call('HSET', key, 'ext.readyOn', now_text)
    local priority = tonumber(fields[1]) or 0
    push_ready(q, id, priority, priority == 0)
    emit(q, 'waiting', 'jobId', id, 'prev', 'active')
  elseif plan.children then
    call('HSET', key, 'ext.waitingFor', mark, 'delay', '0')
    call('ZADD', q.base .. 'waiting-children', now_text, id)
    emit(q, 'waiting-children', 'jobId', id, 'prev', 'active')
  else
    call('HSET', key, 'ext.waitingFor', mark, 'delay', text(due - now))
    make_delayed(q, id, due)
  end
end

-- What the job waits for, unless it has been claimed since.
local function open_wait(key)
  local fields = try('HMGET', key, 'ext.waitingFor', 'ats')
  local mark = fields[1] and decode_object(fields[1])
  return mark and mark.claims == fields[2] and mark or nil
end

-- It has had its turn once, so like a released parent it goes ahead of the jobs that have not.
local function resume(q, id)
  local key = q.base .. id
  if call('ZREM', q.base .. 'delayed', id) == 0 then
    -- A retried child has called it back, and it is to run when that has ended.
    if call('HEXISTS', key, 'ext.rescheduledTo') == 1 then call('HSET', key, 'ext.rescheduledTo', now_text) end
    return
  end
  call('HDEL', key, 'ext.waitingFor')
  call('HSET', key, 'delay', '0', 'ext.readyOn', now_text)
  local priority = tonumber(call('HGET', key, 'priority')) or 0
  push_ready(q, id, priority, priority == 0)
  emit(q, 'waiting', 'jobId', id, 'prev', 'delayed')
end
