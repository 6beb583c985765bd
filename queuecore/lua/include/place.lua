--#include queue
-- Putting a job among the delayed, and a new job anywhere. The caller has taken it out of its old state.

local function make_delayed(q, id, due)
  if q.groups then q.groups.defer(id, true) end
  -- The turn in the score keeps the jobs of one millisecond in order of arrival.
  q.last_scores = q.last_scores or {}
  local lowest, last = due * DUE_STEP, q.last_scores[due]
  local highest = lowest + DUE_STEP - 1
  if not last then
    last = tonumber(call('ZREVRANGEBYSCORE', q.base .. 'delayed', text(highest), text(lowest),
      'WITHSCORES', 'LIMIT', '0', '1')[2])
  end
  local score = last and math.min(last + 1, highest) or lowest
  q.last_scores[due] = score
  local delayed = q.delayed or {}
  local count = #delayed
  delayed[count + 1], delayed[count + 2], q.delayed = text(score), id, delayed
  emit(q, 'delayed', 'jobId', id, 'delay', text(due))
end

local function make_waiting_for_children(q, id)
  if q.groups then q.groups.defer(id) end
  call('ZADD', q.base .. 'waiting-children', now_text, id)
  emit(q, 'waiting-children', 'jobId', id)
end

-- Announces and places a job whose hash has just been written. Returns its state.
local function place_new(q, id, name, due, priority, lifo)
  -- These two events are much of a bulk add, so they skip emit() and its variable arguments.
  q.emitted = true
  try('XADD', q.events, '*', 'event', 'added', 'jobId', id, 'name', name)
  if due then
    make_delayed(q, id, due)
    return 'delayed'
  end
  push_ready(q, id, priority, lifo and priority == 0)
  try('XADD', q.events, '*', 'event', 'waiting', 'jobId', id)
  return priority > 0 and 'prioritized' or 'waiting'
end
