#!lua flags=allow-oom
-- Pauses or resumes the queue. ARGV: sender, call number, 'pause' or 'resume'.
-- Returns {0} if a slice of the backlog was moved and the client must call again, else {1}.
--#include receipt
--#include backlog

local earlier = earlier_reply()
if earlier then return earlier end

local q = open_queue(base)
ensure_queue(q)
if ARGV[3] == 'pause' then
  call('HSET', base .. 'meta', 'paused', '1')
  call('DEL', base .. 'marker')
  local has_list = pauses_as_v5(q) or call('EXISTS', base .. 'paused') == 1
  if has_list and not gather('paused') then return {0} end
  emit(q, 'paused')
else
  if not gather('wait') then return {0} end
  call('HDEL', base .. 'meta', 'paused')
  q.paused = false
  q.wake = call('EXISTS', base .. 'wait', base .. 'prioritized') > 0
  if not q.wake then mark_next_due(q) end
  emit(q, 'resumed')
end
close_queues()
return keep_reply({1})
