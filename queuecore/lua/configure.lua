#!lua flags=allow-oom
-- Sets or removes settings of the queue, and wakes the workers to apply them.
-- ARGV: sender, call number, 'HSET' or 'HDEL' (on `meta`) or 'DEL' (of a key), its arguments.
-- Returns {the command's count}.
--#include receipt
--#include queue

local earlier = earlier_reply()
if earlier then return earlier end

local q = open_queue(base)
if ARGV[3] == 'HSET' then ensure_queue(q) end
local count = ARGV[3] == 'DEL' and call('DEL', base .. ARGV[4])
  or call(ARGV[3], base .. 'meta', unpack(ARGV, 4))
if count == 0 and ARGV[3] ~= 'HSET' then return {0} end
q.wake = call('EXISTS', base .. 'wait', base .. 'prioritized') > 0
close_queues()
return keep_reply({count})
