#!lua flags=allow-oom
-- Sets or removes settings of the queue, and wakes the workers to apply them.
-- ARGV: sender, call number, the expected fields (see expected.lua),
--   'HSET' or 'HDEL' (on `meta`) or 'DEL' (of a key), its arguments.
-- Returns {the command's count}, or {-1} if the fields differ.
--#include receipt
--#include queue
--#include expected

local earlier = earlier_reply()
if earlier then return earlier end

if differs_from(ARGV[3]) then return {-1} end

local q, verb = open_queue(base), ARGV[4]
if verb == 'HSET' then ensure_queue(q) end
local count = verb == 'DEL' and call('DEL', base .. ARGV[5])
  or call(verb, base .. 'meta', unpack(ARGV, 5))
if count == 0 and verb ~= 'HSET' then return {0} end
q.wake = call('EXISTS', base .. 'wait', base .. 'prioritized') > 0
close_queues()
return keep_reply({count})
