--#include base
-- The ready jobs. No other file knows the keys that hold them.
--
-- Waiting jobs are in a list that is served from the right, before the prioritized ones. While the
-- queue is paused they may be in a second list. Functions without a prefix are for the own queue.
-- The jobs of groups, and those parked under a paused name, are where BullMQ's workers do not look:
-- in one sorted set for each state. They are "lined", as group_lines.lua also keeps them in lines.

local WAIT, PAUSED, PRIORITIZED, LAST_TURN = 'wait', 'paused', 'prioritized', 'pc'
local LINED_WAITING, LINED_PRIORITIZED = 'ext:waiting', 'ext:prioritized'
-- A prioritized job's score is its priority times this, plus its turn.
local PRIORITY_STEP = 4294967296

-- Keys

local function lined_name(state)
  return state == 'waiting' and LINED_WAITING or state == 'prioritized' and LINED_PRIORITIZED
end

local function lined_sets(prefix)
  return prefix .. LINED_WAITING, prefix .. LINED_PRIORITIZED
end

local function lined_in_use(state)
  local name = lined_name(state)
  return name and call('EXISTS', base .. name) == 1
end

-- The keys of 'waiting' or 'prioritized', after the prefix and in the order of listings.
local function ready_key_names(state)
  return state == 'waiting' and {PAUSED, WAIT, LINED_WAITING} or {PRIORITIZED, LINED_PRIORITIZED}
end

local function waiting_lists(prefix)
  return {prefix .. PAUSED, prefix .. WAIT}
end

local function prioritized_set(prefix)
  return prefix .. PRIORITIZED
end

-- BullMQ's `removed` event calls a waiting job's state by its key.
local function state_in_events(state)
  return state == 'waiting' and WAIT or state
end

-- Pausing

-- BullMQ 5 keeps a paused queue's jobs in `paused`, and resumes by renaming that over `wait`.
-- Version 6 leaves them in `wait`, and merges the two. Many clients never state their version, and
-- only version 5's way loses nothing under both.
local function pauses_as_v5(q)
  return (tonumber((q.version or ''):match('^bullmq:(%d+)%.')) or 5) <= 5
end

local function has_paused_list(prefix)
  return call('EXISTS', prefix .. PAUSED) == 1
end

-- Gathers both lists under one of their names, with the jobs of `paused` first.
-- Returns false if it has moved only a slice, and must be called again.
local function gather(name)
  local wait, paused = base .. WAIT, base .. PAUSED
  local in_wait, in_paused = call('LLEN', wait), call('LLEN', paused)
  if in_wait > 0 and in_paused > 0 then
    if in_wait < in_paused then
      call_many('LPUSH', paused, call('RPOP', wait, text(MAX_UNPACK)))
    else
      call_many('RPUSH', wait, call('LPOP', paused, text(MAX_UNPACK)))
    end
    if call('EXISTS', wait, paused) == 2 then return false end
  end
  local other = name == WAIT and paused or wait
  if call('EXISTS', other) == 1 then call('RENAME', other, base .. name) end
  return true
end

local function pause_ready(q)
  return not (pauses_as_v5(q) or has_paused_list(base)) or gather(PAUSED)
end

local function resume_ready()
  return gather(WAIT)
end

-- Pushing

-- While a queue is paused, arrivals must join whichever of the two lists holds the backlog.
local function arrival_list(q)
  local wait = q.base .. WAIT
  if q.paused and (has_paused_list(q.base) or pauses_as_v5(q) and call('EXISTS', wait) == 0) then
    return q.base .. PAUSED
  end
  return wait
end

-- Raises if the list is of the wrong type, for a script that has yet to write.
local function check_pushable()
  call('LLEN', base .. WAIT)
end

-- The caller has taken the job out of its old state. Most pushes wait in `q` for write_ready.
local function push_ready(q, id, priority, front)
  if q.groups and q.groups.push(id, priority, front) then return end
  q.wake = true
  if priority > 0 and front then
    call('ZADD', q.base .. PRIORITIZED, text(priority * PRIORITY_STEP), id)
  elseif priority > 0 then
    local ranked = q.prioritized or {}
    local count = #ranked
    ranked[count + 1], ranked[count + 2], q.prioritized = priority, id, ranked
  elseif front then
    call('RPUSH', arrival_list(q), id)
  else
    local waiting = q.waiting or {}
    waiting[#waiting + 1], q.waiting = id, waiting
  end
end

-- Puts back a job that pop_ungrouped took.
local function restore_ready(q, id, rank)
  if rank then call('ZADD', q.base .. PRIORITIZED, rank, id) else call('RPUSH', arrival_list(q), id) end
end

local function write_ready(q)
  if q.groups then q.groups.save() end
  if q.waiting then
    call_many('LPUSH', arrival_list(q), q.waiting)
    q.waiting = nil
  end
  local ranked = q.prioritized
  if ranked then
    local count = #ranked / 2
    local turn = call('INCRBY', q.base .. LAST_TURN, text(count)) - count
    for i = 1, count do
      ranked[2 * i - 1] = text(ranked[2 * i - 1] * PRIORITY_STEP + (turn + i) % PRIORITY_STEP)
    end
    call_many('ZADD', q.base .. PRIORITIZED, ranked)
    q.prioritized = nil
  end
end

-- Popping and removing

local function pop_ready(count)
  local ids = call('RPOP', base .. WAIT, text(count)) or {}
  local taken = #ids
  if taken < count then
    -- ZPOPMIN would write out each score, which costs more than a second command.
    local last = text(count - taken - 1)
    local ranked = call('ZRANGE', base .. PRIORITIZED, '0', last)
    if ranked[1] then call('ZREMRANGEBYRANK', base .. PRIORITIZED, '0', last) end
    for i = 1, #ranked do ids[taken + i] = ranked[i] end
    if #ids == 0 then call('DEL', base .. LAST_TURN) end
  end
  return ids
end

-- The next job that is not lined, and its score if it has a priority.
local function pop_ungrouped()
  local id = call('RPOP', base .. WAIT)
  if id then return id end
  return unpack(call('ZPOPMIN', base .. PRIORITIZED))
end

-- Returns whether it found the job. With a `depth`, it looks only so far from each end of a list.
local function remove_ready(q, id, depth)
  local prefix = q.base
  local waiting, prioritized = lined_sets(prefix)
  if q.groups and call('ZREM', waiting, id) + call('ZREM', prioritized, id) > 0 then
    q.groups.unline(id)
    return true
  end
  if call('ZREM', prefix .. PRIORITIZED, id) == 1 then return true end
  for _, list in ipairs(waiting_lists(prefix)) do
    for _, side in ipairs(depth and {'-1', '1'} or {'1'}) do
      local is_near = not depth or call('LPOS', list, id, 'RANK', side, 'MAXLEN', text(depth))
      if is_near and call('LREM', list, side, id) == 1 then return true end
    end
  end
  return false
end

-- For a queue that is being deleted, and has no ready jobs left.
local function forget_ready()
  call('UNLINK', base .. LAST_TURN)
end

-- Counting

local function has_ungrouped()
  return call('EXISTS', base .. WAIT, base .. PRIORITIZED) > 0
end

-- Whether there is a job to pop, if the queue is not paused.
local function can_pop(q)
  return has_ungrouped() or q.groups and call('EXISTS', q.groups.records.keys.turns) == 1
end

local function count_ready_keys()
  return call('EXISTS', base .. WAIT, base .. PAUSED, base .. PRIORITIZED, lined_sets(base))
end

local function has_ready()
  return count_ready_keys() > 0
end

-- The waiting, the prioritized, and whether all are in `wait`, as they mostly are.
-- `size(command, name)` decides what a key of the wrong type means.
local function count_ready(size)
  local keys = count_ready_keys()
  local in_wait = keys > 0 and size('LLEN', WAIT) or 0
  if keys == 0 or keys == 1 and in_wait > 0 then return in_wait, 0, true end
  return in_wait + size('LLEN', PAUSED) + size('ZCARD', LINED_WAITING),
    size('ZCARD', PRIORITIZED) + size('ZCARD', LINED_PRIORITIZED)
end

local function count_prioritized(prefix, first, last)
  local low, high = text(first * PRIORITY_STEP), '(' .. text((last + 1) * PRIORITY_STEP)
  return call('ZCOUNT', prefix .. PRIORITIZED, low, high) + call('ZCOUNT', prefix .. LINED_PRIORITIZED, low, high)
end

-- Paging and searching

local function newest_waiting(count)
  return call('LRANGE', base .. WAIT, '0', text(count - 1))
end

-- Looks at the next `depth` jobs of each list. A longer list counts as holding a job that is `likely`.
local function is_waiting(id, depth, likely)
  for _, list in ipairs(waiting_lists(base)) do
    if likely and call('LLEN', list) > depth
      or call('LPOS', list, id, 'RANK', '-1', 'MAXLEN', text(depth)) then return true end
  end
  return false
end

-- Reads `size` ids of each list: around `near`, a key's name and a position, or else the next ones.
-- Returns each id's list, its position there, and whether a list is longer than that.
local function waiting_window(size, near)
  local lists, positions, is_partial = {}, {}, false
  for _, name in ipairs({WAIT, PAUSED}) do
    local list = base .. name
    local length = call('LLEN', list)
    local middle = near and near[1] == name and near[2] or length
    local first = math.max(math.min(middle - size / 2, length - size), 0)
    for i, id in ipairs(call('LRANGE', list, text(first), text(first + size - 1))) do
      lists[id], positions[id] = list, first + i - 1
    end
    is_partial = is_partial or length > size
  end
  return lists, positions, is_partial
end

-- The oldest waiting job is at one end of a list. It skips a key of the wrong type.
local function waiting_ends(all_in_wait)
  local ids = {}
  for _, list in ipairs(all_in_wait and {base .. WAIT} or waiting_lists(base)) do
    local first = try('LINDEX', list, '-1')
    if type(first) == 'string' then ids[#ids + 1], ids[#ids + 2] = first, call('LINDEX', list, '0') end
  end
  if not all_in_wait then ids[#ids + 1] = try('ZRANGE', base .. LINED_WAITING, '0', '0')[1] end
  return ids
end

-- The next job of each of the first `count` priorities, and of the last.
local function priority_heads(count, lined)
  local key, ids, floor = base .. (lined and LINED_PRIORITIZED or PRIORITIZED), {}, '0'
  for i = 1, count do
    local head = try('ZRANGEBYSCORE', key, floor, '+inf', 'WITHSCORES', 'LIMIT', '0', '1')
    if not head[1] then return ids end
    ids[i], floor = head[1], text((math.floor(head[2] / PRIORITY_STEP) + 1) * PRIORITY_STEP)
  end
  local last = math.floor(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2] / PRIORITY_STEP)
  ids[count + 1] = call('ZRANGEBYSCORE', key, text(last * PRIORITY_STEP), '+inf', 'LIMIT', '0', '1')[1]
  return ids
end
