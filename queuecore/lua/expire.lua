#!lua flags=allow-oom
-- Deletes one slice of the completed jobs whose own time to live has run out, and drops the
-- stale entries from one sample of the cancelled set. Writes nothing if there are none.
-- ARGV: sender, call number, slice size. Returns {entries that were due, jobs deleted}.
--#include receipt
--#include cancelled
--#include delete

local slice_size = ARGV[3]
local SAMPLE_SIZE = '200'

local earlier = earlier_reply()
if earlier then return earlier end

local cancelled = base .. 'ext:cancelled'
for _, id in ipairs(call('ZRANDMEMBER', cancelled, SAMPLE_SIZE)) do
  if not is_marked_cancelled(base .. id) then call('ZREM', cancelled, id) end
end

local expiry, doomed = base .. 'ext:expiry', {}
local due = call('ZRANGEBYSCORE', expiry, '-inf', now_text, 'WITHSCORES', 'LIMIT', '0', slice_size)
for i = 1, #due, 2 do
  local id = due[i]
  -- BullMQ may have retried the job or reused its id. Only its present ending counts.
  local finished = call('ZSCORE', base .. 'completed', id)
  local ttl = finished and tonumber(decode_object(try('HGET', base .. id, 'opts')).resultTtl)
  if ttl and finished + ttl > now then
    call('ZADD', expiry, text(finished + ttl), id)
  else
    call('ZREM', expiry, id)
    if ttl then doomed[#doomed + 1] = id end
  end
end
if doomed[1] then
  call_many('ZREM', base .. 'completed', doomed)
  delete_jobs(open_queue(base), doomed, 'option')
  close_queues()
end
local reply = {#due / 2, #doomed}
return doomed[1] and keep_reply(reply) or reply
