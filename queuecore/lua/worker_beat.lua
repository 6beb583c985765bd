#!lua flags=allow-oom
-- Publish one worker's heartbeat, and forget workers that have fallen silent.
-- ARGV: worker id, state, report, ms of silence after which a worker is gone, and from a worker
--   with an `on_end`, which endings it wants.
-- Returns {the worker's mode and concurrency controls ('' for none), ms until a claim is worth
--   trying or -1, and 1 or 0 for each of: a lease may have expired, retention is due, jobs are
--   cancelled, endings are due}.
--#include group_upkeep
--#include listening
--#include tidy
--#include upkeep

local SAMPLE_SIZE = '5'
local workers = base .. 'ext:workers'
local id, state, report, silence = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])

-- Queues are found by their `meta`, and one that has a worker is listed before its first job.
local q = open_queue(base)
ensure_queue(q)
tidy(q, 0)
if q.groups then keep_groups(q) end
close_queues()

local wanted, has_endings = ARGV[5], false
if wanted then
  listen(q, wanted)
  has_endings = (first_score('ext:endings') or math.huge) <= now
elseif q.listeners and state == 'running' and select(2, last_listeners(q)) < now - LISTENER_SILENCE_MS then
  drop_listeners()
end

call('HSET', workers, id, format('%d %s ', now + silence, state) .. report)
call('PEXPIRE', workers, silence)

-- A sample keeps the work bounded however many workers there are.
local sample = call('HRANDFIELD', workers, SAMPLE_SIZE, 'WITHVALUES')
for i = 1, #sample, 2 do
  local other, expiry = sample[i], string.match(sample[i + 1], '^(%d+) %a+ ')
  if expiry and tonumber(expiry) <= now then
    call('HDEL', workers, other, other .. ' mode', other .. ' concurrency')
  end
end

local controls = call('HMGET', workers, id .. ' mode', id .. ' concurrency')
return {controls[1] or '', controls[2] or '', next_claim(q), may_have_expired_leases() and 1 or 0,
  is_retention_due() and 1 or 0, call('EXISTS', base .. 'ext:cancelled'), has_endings and 1 or 0}
