#!lua flags=allow-oom
-- Applies one operator action to a batch of jobs.
-- ARGV: sender, call number, action, options as JSON, then the ids. Options:
--   states      where the action is valid        before    skip jobs that finished later
--   at, delay   the new due time                 step, turns   ms between jobs, each job's turn
--   near        {list, position} where to look in a long list
--   unlisted    the client has searched the lists in vain
--   unscheduled the client has dealt with the scheduler
--   with_parent the jobs follow their parent
--   orphans     a name under which deleted parents leave their lists of children
--   added       skip jobs that were added later
--   batch       a name under which `ext:batches` records the changed ids, a line for each call
--   pending     the same for the field `changed` of an action's list: see pending_actions.py
--   move        {name, step} of a move to another queue, which adds words: see moving.lua
-- Returns one word per id: 'changed', 'missing', 'corrupt', 'locked', 'later', 'newer',
--   'lost_child', 'moving',
--   'duplicate', the job's state if the action is not valid there, or a request to the client:
--   'far' (find it in its list) or 'scheduled' (make the next run first).
--#include receipt
--#include state
--#include lists
--#include actions
--#include moving

local earlier = earlier_reply()
if earlier then return earlier end

local WINDOW, BATCH_SECONDS, FIRST_ID = 2000, '604800', 5
local action, options = ARGV[3], cjson.decode(ARGV[4])
local q = open_queue(base)
local valid = {}
for _, state in ipairs(options.states) do valid[state] = true end

local list_of, position_of, unseen

-- An id's list and its position there, looking only at one window of each.
local function find_waiting(id)
  if not list_of then list_of, position_of, unseen = waiting_window(WINDOW, options.near) end
  return list_of[id], position_of[id]
end

local function refusal(job, score, readable)
  local state = job.state
  -- A failed job can be cancelled only to unblock its group.
  local unblocks = action == 'cancel' and state == 'failed' and valid.active and not options.with_parent
    and q.groups and q.groups.is_blocking(job.id)
  if not (valid[state] or unblocks) then return state end
  if options.before and FINISHED[state] and tonumber(score) > options.before then return 'later' end
  if options.added and (tonumber(job.created) or 0) > options.added then return 'newer' end
  if action == 'delete' then
    if state == 'active' and call('EXISTS', job.key .. ':lock') == 1 then return 'locked' end
  elseif not readable then
    return 'corrupt'
  end
  if options.move then return step_of_move(job, options.move) end
  if is_locked_by_move(job.id, job.move_mark) then return 'moving' end
  local ends_run = action == 'delete' or action == 'cancel' or action == 'reschedule'
  if ends_run and not FINISHED[state] and not options.unscheduled and scheduler_waiting_on(job.id) then
    return 'scheduled'
  end
  if FINISHED[state] and (action == 'retry' or action == 'reschedule') then
    return reserve_revival(job.id, state, job.dedup_id)
  end
end

-- First every job leaves its state, and only then do effects run: they push onto the lists,
-- which would shift the positions.
local words, jobs, positions, leaving, running = {}, {}, {}, {}, {}
for at = FIRST_ID, #ARGV do
  local id, number = ARGV[at], at - FIRST_ID + 1
  local key = base .. id
  local fields = try('HMGET', key, 'timestamp', 'priority', 'parentKey', 'deid', 'ext.moving')
  local state, score, lined_set, list, position
  if options.states[1] == 'waiting' or options.near then list, position = find_waiting(id) end
  if not list then state, score, lined_set = state_outside_wait(id, options.states[1]) end
  if not (state or list) then list, position = find_waiting(id) end
  local job = {
    id = id, key = key, state = list and 'waiting' or state or 'unknown', number = number,
    created = fields[1], priority = tonumber(fields[2]) or 0, parent_key = fields[3],
    dedup_id = fields[4], score = score, move_mark = fields[5],
  }
  local word
  if job.state == 'unknown' and unseen and not options.unlisted then
    word = valid.waiting and 'far' or fields[1] and 'waiting' or 'missing'
  elseif job.state == 'unknown' and not fields[1] then
    word = 'missing'
  else
    word = refusal(job, score, fields[1])
  end
  words[number] = word or 'changed'
  if not word then
    jobs[#jobs + 1] = job
    if list then
      positions[list] = positions[list] or {}
      table.insert(positions[list], position)
    elseif lined_set then
      call('ZREM', lined_set, id)
      groups_of(q).unline(id)
    elseif job.state == 'active' then
      if action ~= 'prioritize' then running[#running + 1] = id end
    elseif state and (action ~= 'prioritize' or state == 'prioritized') then
      leaving[state] = leaving[state] or {}
      table.insert(leaving[state], id)
    end
  end
end
leave_active(running)
for list, taken in pairs(positions) do remove_positions(list, taken) end
for state, members in pairs(leaving) do call_many('ZREM', state_key(base, state), members) end

local due = options.at or now + (options.delay or 0)
for _, job in ipairs(jobs) do
  local spread = options.step and math.floor(options.turns[job.number] * options.step) or 0
  actions[action](q, job, options, job.due or due + spread)
end

local function record_changed(key, field)
  local ids = {}
  for i, job in ipairs(jobs) do ids[i] = job.id end
  call('HSET', key, field, (call('HGET', key, field) or '') .. '\n' .. cjson.encode(ids))
  call('EXPIRE', key, BATCH_SECONDS)
end

if options.batch and jobs[1] then record_changed(base .. 'ext:batches', options.batch) end
if options.pending and jobs[1] then record_changed(base .. 'ext:pending-' .. options.pending, 'changed') end
close_queues()
return jobs[1] and keep_reply(words) or words
