--#include state
--#include move_mark
--#include queue
-- The source's side of a move to another queue: see ops/manage/moving.py.
--
-- A job that is being moved has a mark, `ext.moving`, which says how to put it back. A finished one
-- stays where it is. Any other is parked among the delayed jobs, where no worker takes it.

local PARKED_MS = 365 * 86400000
local PARKED_NOTE = 'It is being moved to another queue. If that move is stuck for an hour, promote it.'

-- Takes the mark off, and returns it.
local function unmark(key)
  local mark = decode_object(call('HGET', key, 'ext.moving'))
  call('HDEL', key, 'ext.moving', 'ext.note', 'ext.notedOn')
  if mark.note then call('HSET', key, 'ext.note', mark.note, 'ext.notedOn', mark.noted_on or now_text) end
  return mark
end

local function move_refusal(job)
  if job.id:find('^repeat:') or call('HEXISTS', job.key, 'rjk') == 1 then return 'run_of_scheduler' end
  if job.parent_key or call('EXISTS', job.key .. ':dependencies', job.key .. ':processed',
    job.key .. ':failed', job.key .. ':unsuccessful') > 0 then return 'in_flow' end
  local fields = call('HMGET', job.key, 'ext.waitingFor', 'ats')
  if fields[1] and job.state == 'delayed' and decode_object(fields[1]).claims == fields[2] then
    return 'suspended'
  end
end

local function hold_for_move(job, mark, name)
  if is_held_by_move(job.id, mark) then
    if mark.name ~= name then return 'moving' end
    mark.at = now_text  -- A move that resumes locks its jobs again.
    call('HSET', job.key, 'ext.moving', cjson.encode(mark))
    return 'marked'
  end
  local refusal = move_refusal(job)
  if refusal then return refusal end
  if mark.name then unmark(job.key) end
  local fields = call('HMGET', job.key, 'ats', 'ext.note', 'ext.notedOn', 'finishedOn')
  local is_finished = job.state == 'failed' or job.state == 'cancelled'
  local groups = open_queue(base).groups
  -- Numbers are kept as text, since cjson would round them.
  call('HSET', job.key, 'ext.moving', cjson.encode({
    name = name, at = now_text, state = job.state, score = job.score, claims = fields[1],
    note = fields[2], noted_on = fields[3], finished_on = fields[4],
    parked = not is_finished and text(now + PARKED_MS),
    place = groups and not is_finished and place_in_order(groups, job.id),
  }))
  if is_finished then return 'marked' end
  call('HSET', job.key, 'ext.note', PARKED_NOTE, 'ext.notedOn', now_text)
  job.due = now + PARKED_MS
end

-- One step of the move called `move.name`. Returns nil if the script's action is to follow: for
-- 'hold' and 'release' a reschedule to `job.due`, and for 'depart' a deletion. Otherwise a word.
local function step_of_move(job, move)
  local mark = move_mark(job.id)
  if move.step == 'hold' then return hold_for_move(job, mark, move.name) end
  if mark.name ~= move.name then return 'unmarked' end
  if move.step == 'depart' then
    if call('HGET', job.key, 'ats') == mark.claims then return nil end
    unmark(job.key)
    return 'ran'
  end
  unmark(job.key)
  if not (mark.parked and is_held_by_move(job.id, mark)) then return 'unmarked' end
  job.due = mark.state == 'delayed' and due_of(mark.score) or now
end
