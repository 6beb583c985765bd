--#include queue
-- Putting a job among the ready or the delayed. The caller has taken it out of its old state.

local function make_ready(q, id, priority, front)
  q.wake = true
  if priority > 0 and front then
    call('ZADD', q.base .. 'prioritized', text(priority * 4294967296), id)
  elseif priority > 0 then
    local ranked = q.prioritized or {}
    local count = #ranked
    ranked[count + 1], ranked[count + 2], q.prioritized = priority, id, ranked
  elseif front then
    call('RPUSH', ready_list(q), id)
  else
    local waiting = q.waiting or {}
    waiting[#waiting + 1], q.waiting = id, waiting
  end
end

local function make_delayed(q, id, due)
  -- The low 12 bits of the score keep the jobs of one millisecond in order of arrival.
  q.last_scores = q.last_scores or {}
  local lowest, last = due * 4096, q.last_scores[due]
  if not last then
    last = tonumber(call('ZREVRANGEBYSCORE', q.base .. 'delayed', text(lowest + 4095), text(lowest),
      'WITHSCORES', 'LIMIT', '0', '1')[2])
  end
  local score = last and math.min(last + 1, lowest + 4095) or lowest
  q.last_scores[due] = score
  local delayed = q.delayed or {}
  local count = #delayed
  delayed[count + 1], delayed[count + 2], q.delayed = text(score), id, delayed
  emit(q, 'delayed', 'jobId', id, 'delay', text(due))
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
  make_ready(q, id, priority, lifo and priority == 0)
  try('XADD', q.events, '*', 'event', 'waiting', 'jobId', id)
  return priority > 0 and 'prioritized' or 'waiting'
end
