--#include place
--#include child_effect
-- What a child's fate means for its parent. The child and its batch are on the move by then, so
-- a parent's key of the wrong type must not raise.

-- How long from now a job that was held back must still wait: until its `runAt`, or its delay.
local function delay_left(opts, delay)
  local at = tonumber(opts.runAt)
  return at and math.max(at - now, 0) or tonumber(delay) or 0
end

local function release(prefix, id, deferred_failure)
  local key = prefix .. id
  local fields = try('HMGET', key, 'priority', 'delay', 'ext.rescheduledTo')
  if fields.err then return end
  if deferred_failure and not call('ZSCORE', prefix .. 'failed', id) then
    call('HSET', key, 'defa', deferred_failure)
  end
  if call('ZREM', prefix .. 'waiting-children', id) == 0 then return end
  local q = open_queue(prefix)
  if q.sweep then call('HSET', key, 'ext.releasedBy', q.sweep) end
  local priority, delay = tonumber(fields[1]) or 0, tonumber(fields[2]) or 0
  if fields[3] then
    delay = delay_left({runAt = fields[3]})
    call('HDEL', key, 'ext.rescheduledTo')
  elseif delay > 0 then
    delay = delay_left(decode_object(call('HGET', key, 'opts')), delay)
  end
  if delay > 0 and not deferred_failure then
    make_delayed(q, id, now + delay)
  else
    call('HSET', key, 'ext.readyOn', now_text)
    push_ready(q, id, priority, priority == 0)
    emit(q, 'waiting', 'jobId', id, 'prev', 'waiting-children')
  end
end

-- A child that has failed its parent is still needed: a retried parent waits for it.
local function has_needed_children(key)
  return call('EXISTS', key .. ':dependencies', key .. ':unsuccessful') > 0
end

local function release_if_free(prefix, id)
  if not has_needed_children(prefix .. id) then release(prefix, id) end
end

local has_counted_parents

-- For a job of the script's own queue. It spares a sweep a lookup for each job: one with a counted
-- id has children only if its handler has added them.
local function may_be_parent(id)
  if not id:find('^%d+$') then return true end
  if has_counted_parents == nil then
    has_counted_parents = call('HEXISTS', base .. 'meta', 'ext.countedParents') == 1
  end
  return has_counted_parents
end

-- Children that a running job has added move its progress as they end.
local function report_progress(prefix, id, total)
  local key = prefix .. id
  local ended = (tonumber(try('HLEN', key .. ':processed')) or 0) + (tonumber(try('HLEN', key .. ':failed')) or 0)
  local percent, stored = text(math.min(100 * ended / total, 100)), try('HMGET', key, 'timestamp', 'progress')
  if stored[1] and stored[2] ~= percent then
    call('HSET', key, 'progress', percent)
    emit(open_queue(prefix), 'progress', 'jobId', id, 'data', percent)
  end
end

-- A `result` of nil is read from the child. One of false is with the parent already.
local function child_completed(key, parent_key, parent_json, result)
  local prefix, id, flags = parent_of(parent_key, parent_json)
  if prefix and try('SREM', parent_key .. ':dependencies', key) == 1 then
    if result ~= false then
      try('HSET', parent_key .. ':processed', key, result or call('HGET', key, 'returnvalue'))
    end
    if tonumber(flags.progressOf) then report_progress(prefix, id, flags.progressOf) end
    release_if_free(prefix, id)
  end
end

-- For an effect that lets the parent go on. The child has left its dependencies.
local function go_on_without(key, prefix, id, effect, reason)
  if effect ~= 'dropped' then try('HSET', prefix .. id .. ':failed', key, reason) end
  if effect == 'continues' then release(prefix, id) else release_if_free(prefix, id) end
end

local function child_failed(key, parent_key, parent_json, reason)
  local prefix, id, flags = parent_of(parent_key, parent_json)
  if not prefix then return end
  local effect = effect_on_parent(flags, 'failure')
  if effect == 'waits' or try('SREM', parent_key .. ':dependencies', key) ~= 1 then return end
  if effect ~= 'fails' then
    go_on_without(key, prefix, id, effect, reason)
    return tonumber(flags.progressOf) and report_progress(prefix, id, flags.progressOf)
  end
  try('ZADD', parent_key .. ':unsuccessful', now_text, key)
  release(prefix, id, 'child ' .. key .. ' failed')
end

local WITHDRAW_DEPTH = 200

-- Takes a job out of the ready or the delayed, unless it is deep in a long list.
local function withdraw(q, id)
  write_arrivals(q)
  return call('ZREM', q.base .. 'delayed', id) == 1 or remove_ready(q, id, WITHDRAW_DEPTH)
end

-- A parent that has been released, but has not started, waits for its children again.
local function recall(prefix, id, is_doomed)
  local key = prefix .. id
  local fields = try('HMGET', key, 'timestamp', 'finishedOn')
  if not fields[1] or fields[2] or call('ZSCORE', prefix .. 'waiting-children', id) then return end
  local q = open_queue(prefix)
  local due = call('ZSCORE', prefix .. 'delayed', id)
  if withdraw(q, id) then
    if is_doomed then call('HDEL', key, 'defa') end
    if due then call('HSET', key, 'ext.rescheduledTo', text(due_of(due))) end
    make_waiting_for_children(q, id)
  elseif not is_doomed then
    call('HSET', key, 'ext.recalled', '1')  -- Its claim sends it back: see claim.lua.
  end
end

-- A finished child runs again, so its parent depends on it again.
local function child_revived(key, parent_key)
  local was_free = not has_needed_children(parent_key)
  local doomed = try('ZREM', parent_key .. ':unsuccessful', key) == 1
  local ignored = try('HDEL', parent_key .. ':failed', key) == 1
  local completed = try('HDEL', parent_key .. ':processed', key) == 1
  if not (doomed or ignored or completed) then return end
  try('SADD', parent_key .. ':dependencies', key)
  local prefix, id = parent_of(parent_key, call('HGET', key, 'parent'))
  -- Otherwise it was released for another child's sake, and that stands.
  if prefix and (was_free or doomed and call('EXISTS', parent_key .. ':unsuccessful') == 0) then
    recall(prefix, id, doomed)
  end
end
