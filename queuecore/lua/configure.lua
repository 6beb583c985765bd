#!lua flags=allow-oom
-- Sets or removes settings of the queue, and wakes the workers to apply them.
-- ARGV: sender, call number, the expected fields (see expected.lua),
--   'HSET' or 'HDEL' (on `meta`) or 'DEL' (of a key), its arguments.
-- Returns {the command's count}, or {-1} if the fields differ.
--#include receipt
--#include queue
--#include expected

local expected, verb, name, FIRST_ARGUMENT = ARGV[3], ARGV[4], ARGV[5], 5

local earlier = earlier_reply()
if earlier then return earlier end

if differs_from(expected) then return {-1} end

local q = open_queue(base)
if verb == 'HSET' then ensure_queue(q) end
local count = verb == 'DEL' and call('DEL', base .. name)
  or call(verb, base .. 'meta', unpack(ARGV, FIRST_ARGUMENT))
if count == 0 and verb ~= 'HSET' then return {0} end
q.wake = can_pop(q)
close_queues()
return keep_reply({count})
