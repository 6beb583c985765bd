#!lua flags=allow-oom
-- Deletes one slice of the oldest jobs of a finished state beyond a count.
-- ARGV: sender, call number, the state, jobs to keep, slice size. Returns {entries removed}.
--#include receipt
--#include state
--#include delete

local state, keep, slice_size = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

local earlier = earlier_reply()
if earlier then return earlier end

local key = state_key(base, state)
local excess = math.min(call('ZCARD', key) - keep, slice_size)
if excess <= 0 then return {0} end
local doomed = {}
for _, id in ipairs(call('ZRANGE', key, '0', text(excess - 1))) do
  if state ~= 'cancelled' or is_marked_cancelled(base .. id) then doomed[#doomed + 1] = id end
end
call('ZREMRANGEBYRANK', key, '0', text(excess - 1))
delete_jobs(open_queue(base), doomed, 'policy')
close_queues()
return keep_reply({excess})
