#!lua flags=allow-oom
-- Takes back active jobs whose lease has run out. A claim sets the lock in the same step,
-- so an active job without one has been abandoned.
-- ARGV: sender, call number, stalls allowed, then the ids to look at.
-- Returns {requeued ids, failed ids}.
--#include receipt
--#include delete

local max_stalls, FIRST_ID = tonumber(ARGV[3]), 4

local earlier = earlier_reply()
if earlier then return earlier end

local q = open_queue(base)
local requeued, failed, trim_allowance = {}, {}, #ARGV + EXTRA_TRIMS

local function recover(id)
  local key = base .. id
  local fields = try('HMGET', key, 'timestamp', 'priority', 'stc', 'atm')
  if not fields[1] then return end
  local stalls = (tonumber(fields[3]) or 0) + 1
  call('HSET', key, 'stc', text(stalls))
  if stalls > max_stalls then
    emit(q, 'stalled', 'jobId', id)
    record_failure(q, id, 'job stalled more than allowable limit', text((tonumber(fields[4]) or 0) + 1))
    failed[#failed + 1] = id
    local count, age = remove_on_fail(key)
    if count == 0 then return delete_jobs(q, {id}, 'option') end
    call('ZADD', base .. 'failed', now_text, id)
    if count or age then
      -- As after a worker's finish: it outruns the failures, yet no backlog makes one call slow.
      trim_allowance = trim_allowance - trim_finished(q, base .. 'failed', count, age, trim_allowance)
    end
  else
    push_ready(q, id, tonumber(fields[2]) or 0, true)
    emit(q, 'waiting', 'jobId', id, 'prev', 'active')
    emit(q, 'stalled', 'jobId', id)
    requeued[#requeued + 1] = id
  end
end

for at = FIRST_ID, #ARGV do
  local id = ARGV[at]
  if call('EXISTS', base .. id .. ':lock') == 0 and call('LREM', base .. 'active', '1', id) == 1 then
    try('SREM', base .. 'stalled', id)
    recover(id)
  end
end
close_queues()
return keep_reply({requeued, failed})
