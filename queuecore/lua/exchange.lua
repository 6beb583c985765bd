#!lua flags=allow-oom
-- A worker's one call: stores what it has finished, then claims jobs for its free slots.
-- It runs on a full Redis too, because finishing jobs is what frees memory.
-- ARGV: sender, call number, token, lease ms, worker, jobs wanted, writes, then the finishes.
--   The writes are '' or JSON: [id, token, lines to keep, log lines, progress values] for each.
-- Returns {now, refused finishes, ms to wait or -1, 1 if work remains, ids, their fields
--   (a list, or one string with NUL between), numbers of the jobs that the client must fetch}.
--#include classic
--#include receipt
--#include finish
--#include claim

local token, wanted, writes, FIRST_FINISH = ARGV[3], tonumber(ARGV[6]), ARGV[7], 8

local earlier = earlier_reply()
if earlier then
  -- A large result was written again beside this repeat, perhaps onto a job that is gone.
  for at = FIRST_FINISH, #ARGV, 4 do
    if ARGV[at + 3]:find('"written":true}', -15, true) then withdraw_result(ARGV[at]) end
  end
  if earlier.err then return earlier end
  local ids, jobs, partial = {}, {}, {}
  for _, id in ipairs(earlier[2]) do
    if call('GET', base .. id .. ':lock') == token then
      call('PEXPIRE', base .. id .. ':lock', ARGV[4])
      ids[#ids + 1], jobs[#ids + 1], partial[#ids + 1] = id, {}, #ids + 1
    end
  end
  return {now, earlier[1], 0, 1, ids, jobs, partial}
end

local q = open_queue(base)
local refusal = not q.max_events and classic_refusal(base)
if refusal then return refusal end
if writes ~= '' then
  local notes = uncommon()
  for _, write in ipairs(cjson.decode(writes)) do
    local id, holder, keep, lines, progress = unpack(write)
    -- Fenced like a result. A key of the wrong type costs only its own job's writes.
    if try('GET', base .. id .. ':lock') == holder then
      if lines[1] then pcall(notes.append_log, id, lines, keep) end
      if progress[1] then pcall(notes.set_progress, q, id, progress) end
    end
  end
end
local refused = ARGV[FIRST_FINISH] and finish_jobs(q, FIRST_FINISH) or {}
write_arrivals(q)

local ids, jobs, partial, wait = {}, {}, {}, -1
if wanted > 0 then
  local next_due = promote_due(q)
  local allowed, limited_for = allowance(q, wanted)
  local taken = 0
  if allowed > 0 then ids, jobs, partial, taken = claim_jobs(q, allowed, token, ARGV[4], ARGV[5]) end
  if allowed > 0 and taken < allowed then
    q.wake = false
  elseif taken > 0 then
    -- There may be more: wake the next worker, and learn whether a limit now holds this one back.
    q.wake = true
    if allowed < wanted then limited_for = select(2, allowance(q, 1)) end
  end
  if taken > #ids then
    wait = 0
  else
    wait = limited_for or next_due and math.max(next_due - now, 0) or -1
  end
elseif q.concurrency then
  q.wake = true  -- the freed places are not taken up by this worker
end

local unfinished = 1
if not ids[1] then
  local running = call('EXISTS', base .. 'active') == 1
  local ready = call('EXISTS', base .. 'wait', base .. 'prioritized') > 0
  if q.ended and not running and not ready then emit(q, 'drained') end
  unfinished = (running or ready and not q.paused) and 1 or 0
end
close_queues()

-- A poll that changed nothing leaves no trace.
if ids[1] or ARGV[FIRST_FINISH] or writes ~= '' then keep_reply({refused, ids}) end
return {now, refused, wait, unfinished, ids, jobs, partial}
