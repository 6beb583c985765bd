#!lua flags=allow-oom
-- A worker's one call: stores what it has finished, then claims jobs for its free slots.
-- It runs on a full Redis too, because finishing jobs is what frees memory.
-- ARGV: sender, call number, token, lease ms, worker, jobs wanted, writes, then the finishes.
--   The writes are '' or JSON: see writes.lua.
-- Returns {now, refused finishes, ms to wait or -1, 1 if work remains, ids, each one's fields
--   (see claim.lua), numbers of the jobs that the client must fetch, the most bytes of data that
--   one of those may have, errors that each cost one job}.
--#include classic
--#include receipt
--#include finish
--#include claim
--#include writes
--#lazy settle requeue store_failure store_cancel child_deleted keep_for_listeners wants_ending
--#lazy open_groups pop_in_turns

local token, lease, worker, wanted, writes = ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6]), ARGV[7]
local FIRST_FINISH = 8
local has_finishes = #ARGV >= FIRST_FINISH

local earlier = earlier_reply()
if earlier then
  -- A large result was written again beside this repeat, perhaps onto a job that is gone.
  for at = FIRST_FINISH, #ARGV, FINISH_ARGS do
    withdraw_result(ARGV[at], cjson.decode(ARGV[at + PLAN]))
  end
  if earlier.err then return earlier end
  local was_refused, claimed = unpack(earlier)
  local ids, jobs, partial = {}, {}, {}
  for _, id in ipairs(claimed) do
    if call('GET', base .. id .. ':lock') == token then
      call('PEXPIRE', base .. id .. ':lock', lease)
      ids[#ids + 1], partial[#ids + 1], jobs[#jobs + 1], jobs[#jobs + 2] = id, #ids + 1, '', 0
    end
  end
  return {now, was_refused, 0, 1, ids, jobs, partial, MAX_BYTES, {}}
end

local q = open_queue(base)
local refusal = not q.max_events and classic_refusal(base)
if refusal then return refusal end
local refused, errors = {}, {}

if writes ~= '' then store_writes(q, cjson.decode(writes), errors) end
if has_finishes then finish_jobs(q, FIRST_FINISH, refused, errors) end
write_arrivals(q)

local ids, jobs, partial, largest, wait = {}, {}, {}, 0, -1
if wanted > 0 then
  local due = promote_due(q)
  local allowed, limited_for = allowance(q, wanted)
  local taken = 0
  if allowed > 0 then
    ids, jobs, partial, taken, largest = claim_jobs(q, allowed, token, lease, worker)
  end
  if allowed > 0 and taken < allowed then
    q.wake = false
  elseif taken > 0 then
    -- There may be more: wake the next worker, and learn whether a limit now holds this one back.
    q.wake = true
    if allowed < wanted then limited_for = select(2, allowance(q, 1)) end
  end
  if q.groups and allowed > 0 then due = sooner_for_groups(q, due) end
  if taken > #ids or q.has_more then
    wait = 0
  else
    wait = limited_for or due and math.max(due - now, 0) or -1
  end
elseif q.concurrency then
  q.wake = true  -- the freed places are not taken up by this worker
end

local unfinished = 1
if not ids[1] then
  local running = call('EXISTS', base .. 'active') == 1
  local ready = can_pop(q) or q.groups and sooner_for_groups(q)
  if q.ended and not running and not ready and not (q.groups and has_ready()) then emit(q, 'drained') end
  unfinished = (running or ready and not q.paused) and 1 or 0
end
close_queues()

-- A poll that changed nothing leaves no trace.
if ids[1] or has_finishes or writes ~= '' then keep_reply({refused, ids}) end
return {now, refused, wait, unfinished, ids, jobs, partial, largest, errors}
