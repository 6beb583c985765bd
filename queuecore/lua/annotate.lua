#!lua flags=allow-oom
-- Writes to a job that stays in its state.
-- ARGV: sender, call number, id, then one of
--   'log', lines to keep ('' for the job's own option), the lines
--   'progress', JSON
-- Returns {lines in the log, or 0}, or {-1} if there is no such job.
--#include receipt
--#include queue
--#include event_bytes

local id, what = ARGV[3], ARGV[4]
local key = base .. id

if try('HEXISTS', key, 'timestamp') ~= 1 then return {-1} end
local earlier = earlier_reply()
if earlier then return earlier end

local count = 0
if what == 'log' then
  count = call('RPUSH', key .. ':logs', unpack(ARGV, 6))
  local keep = tonumber(ARGV[5]) or tonumber(decode_object(call('HGET', key, 'opts')).kl) or 0
  if keep > 0 and count > keep then
    call('LTRIM', key .. ':logs', text(-keep), '-1')
    count = keep
  end
else
  call('HSET', key, 'progress', ARGV[5])
  emit(open_queue(base), 'progress', 'jobId', id, 'data', ARGV[5])
  if #ARGV[5] > LARGE_EVENT_BYTES then bound_events(open_queue(base), #ARGV[5]) end
  close_queues()
end
return keep_reply({count})
