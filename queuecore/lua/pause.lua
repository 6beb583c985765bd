#!lua flags=allow-oom
-- Pauses or resumes the queue. ARGV: sender, call number, 'pause' or 'resume'.
-- Returns {0} if a slice of the backlog was moved and the client must call again, else {1}.
--#include receipt
--#include queue

local earlier = earlier_reply()
if earlier then return earlier end

local q = open_queue(base)
local wait, paused = base .. 'wait', base .. 'paused'

-- Gathers BullMQ 5's `paused` list and `wait` under one name, with the jobs of `paused` first.
local function gather(target)
  local in_wait, in_paused = call('LLEN', wait), call('LLEN', paused)
  if in_wait > 0 and in_paused > 0 then
    if in_wait < in_paused then
      call_many('LPUSH', paused, call('RPOP', wait, '4000'))
    else
      call_many('RPUSH', wait, call('LPOP', paused, '4000'))
    end
    if call('EXISTS', wait, paused) == 2 then return false end
  end
  local other = target == wait and paused or wait
  if call('EXISTS', other) == 1 then call('RENAME', other, target) end
  return true
end

ensure_queue(q)
if ARGV[3] == 'pause' then
  call('HSET', base .. 'meta', 'paused', '1')
  call('DEL', base .. 'marker')
  if (is_v5(q) or call('EXISTS', paused) == 1) and not gather(paused) then return {0} end
  emit(q, 'paused')
else
  if not gather(wait) then return {0} end
  call('HDEL', base .. 'meta', 'paused')
  q.paused = false
  q.wake = call('EXISTS', wait, base .. 'prioritized') > 0
  if not q.wake then mark_next_due(q) end
  emit(q, 'resumed')
end
close_queues()
return keep_reply({1})
