#!lua flags=allow-oom
-- Sets or removes settings of the queue, and wakes the workers to apply them.
-- ARGV: sender, call number, 'HSET' or 'HDEL' (on `meta`) or 'SET' or 'DEL' (of a key), its arguments.
-- Returns {the command's count}.
--#include receipt
--#include queue

local earlier = earlier_reply()
if earlier then return earlier end

-- Here only because a full Redis refuses a plain SET, and a worker could then not go on.
if ARGV[3] == 'SET' then
  call('SET', base .. ARGV[4], unpack(ARGV, 5))
  return {1}
end

local q = open_queue(base)
if ARGV[3] == 'HSET' then ensure_queue(q) end
local count = ARGV[3] == 'DEL' and call('DEL', base .. ARGV[4])
  or call(ARGV[3], base .. 'meta', unpack(ARGV, 4))
if count == 0 and ARGV[3] ~= 'HSET' then return {0} end
q.wake = call('EXISTS', base .. 'wait', base .. 'prioritized') > 0
close_queues()
return keep_reply({count})
