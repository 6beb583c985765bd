--#include cancelled
--#include ready
-- Finding a job's state. State is membership: an id sits in exactly one state key.

local SORTED_STATES = {'completed', 'failed', 'delayed', 'prioritized', 'waiting-children', 'cancelled'}
local MAX_ACTIVE_SEARCHES, LONG_ACTIVE, WAITING_DEPTH = 4, 2000, 1000

-- Of a state that is a sorted set.
local function state_key(prefix, state)
  if state == 'prioritized' then return prioritized_set(prefix) end
  return prefix .. (state == 'cancelled' and 'ext:cancelled' or state)
end

local function score_in(prefix, state, id)
  local score = try('ZSCORE', state_key(prefix, state), id)
  if type(score) ~= 'string' then return nil end
  if state == 'cancelled' and not is_marked_cancelled(prefix .. id) then return nil end
  return score
end

local active_lookups, active_count, active_ids = 0, nil, nil

-- For the script's own queue. A batch reads the list once rather than searching it per job.
local function is_active(id)
  active_lookups = active_lookups + 1
  if active_lookups <= MAX_ACTIVE_SEARCHES then return call('LPOS', base .. 'active', id) ~= false end
  if not active_ids then
    -- A long list is read only for a job that has been claimed and holds no lease.
    active_count = active_count or call('LLEN', base .. 'active')
    if active_count > LONG_ACTIVE then
      if call('EXISTS', base .. id .. ':lock') == 1 then return true end
      local times = try('HMGET', base .. id, 'timestamp', 'processedOn')
      if times[1] and not times[2] then return false end
    end
    active_ids = {}
    for _, active in ipairs(call('LRANGE', base .. 'active', '0', '-1')) do active_ids[active] = true end
  end
  return active_ids[id]
end

local has_lined

local function lined_state(id)
  has_lined = has_lined or call('EXISTS', lined_sets(base))
  for _, state in ipairs(has_lined > 0 and {'waiting', 'prioritized'} or {}) do
    local key = base .. lined_name(state)
    local score = call('ZSCORE', key, id)
    if score then return state, score, key end
  end
end

-- The state and score of a job of the script's own queue, or nil if it is in a waiting list or
-- nowhere. `likely` is tried first. A lined job's sorted set comes third.
local function state_outside_wait(id, likely)
  if likely and likely ~= 'waiting' and likely ~= 'active' then
    local score = score_in(base, likely, id)
    if score then return likely, score end
  end
  for _, state in ipairs(SORTED_STATES) do
    local score = score_in(base, state, id)
    if score then return state, score end
  end
  if is_active(id) then return 'active' end
  return lined_state(id)
end

-- Searching a long list would block Redis. There, a job in no other state counts as waiting.
local function state_of(id, likely)
  local state, score = state_outside_wait(id, likely)
  if state then return state, score end
  local stored = call('EXISTS', base .. id) == 1
  if stored and likely == 'waiting' then return likely end
  return is_waiting(id, WAITING_DEPTH, stored) and 'waiting' or 'unknown'
end

-- The scheduler whose newest run this job is, or nil. Taking that run away ends the schedule.
local function scheduler_waiting_on(id)
  if not id:find('^repeat:') then return nil end
  local scheduler, due = id:match('^repeat:(.*):(%d+)$')
  -- BullMQ 5.7 lists a repeatable under another name than its runs' ids have.
  local named = scheduler and try('HGET', base .. id, 'rjk')
  if type(named) == 'string' then scheduler = named end
  if scheduler and tonumber(call('ZSCORE', base .. 'repeat', scheduler)) == tonumber(due) then
    return scheduler
  end
end
