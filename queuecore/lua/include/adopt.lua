--#include cancelled
--#include parents
-- Tying new jobs into a flow.

-- Stands among a parent's dependencies until its last child has been added, which may be in a
-- later slice. Otherwise the first children could finish and release the parent too early.
local function hold_of(parent_key)
  return parent_key .. ':adding'
end

-- `seed` comes with the root of a flow that takes several calls. Both fields go with the last
-- call, so they are left for the operator if the producer dies: see flow_adding.py.
local function await_children(q, id, name, seed)
  if seed then
    call('HSET', q.base .. id, 'ext.flowSeed', seed, 'ext.notedOn', now_text, 'ext.note',
      'This flow has not been added in full yet. If its producer has stopped, add the same flow '
        .. "again with this job's id to complete it, or cancel this job.")
  end
  call('SADD', q.base .. id .. ':dependencies', hold_of(q.base .. id))
  emit(q, 'added', 'jobId', id, 'name', name)
  make_waiting_for_children(q, id)
  return 'waiting-children'
end

-- Why this job cannot have that parent, or nil.
local function adoption_refusal(q, plan)
  local parent = plan.parent
  if not parent.in_flow and call('EXISTS', parent.key) == 0 then return 'no_parent' end
  if parent.in_flow and is_marked_cancelled(parent.key) and call('EXISTS', q.base .. plan.id) == 0 then
    return 'parent_cancelled'
  end
  local present = plan.id and call('HGET', q.base .. plan.id, 'parentKey')
  if present and present ~= parent.key and call('EXISTS', present) == 1 then return 'other_parent' end
end

-- Whether a flow no longer wants this child: the parent has been deleted since an earlier call,
-- or the child has run already, and may have been removed.
local function is_done_with(key, parent)
  if not parent.in_flow then return false end
  if call('EXISTS', parent.key) == 0 then return true end
  return parent.resumed and (call('HEXISTS', parent.key .. ':processed', key) == 1
    or call('HEXISTS', parent.key .. ':failed', key) == 1)
end

local function note_last_child(parent)
  if not parent.last_child or call('SREM', parent.key .. ':dependencies', hold_of(parent.key)) == 0 then
    return
  end
  if call('HEXISTS', parent.key, 'ext.flowSeed') == 0 then
    call('HDEL', parent.key, 'ext.note', 'ext.notedOn')
  end
  local prefix, id = parent_of(parent.key, parent.json)
  release_if_free(prefix, id)
end

local function adopt(q, id, parent, existed)
  local key, dependencies = q.base .. id, parent.key .. ':dependencies'
  local known = existed and call('HGET', key, 'parentKey') == parent.key
  -- A parent that was made anew adopts the children of the one before it.
  if not known or not parent.resumed and call('SISMEMBER', dependencies, hold_of(parent.key)) == 1 then
    call('HSET', key, 'parentKey', parent.key, 'parent', parent.json)
    call('SADD', dependencies, key)
    try('ZREM', parent.key .. ':unsuccessful', key)  -- It may replace a child that was lost.
    if existed and call('ZSCORE', q.base .. 'completed', id) then
      child_completed(key, parent.key, parent.json)
    elseif existed and decode_object(parent.json).progressOf and call('HEXISTS', key, 'finishedOn') == 1 then
      -- A running job hears of every ending, and this one has had its last.
      child_failed(key, parent.key, parent.json, call('HGET', key, 'failedReason') or 'cancelled')
    end
  end
  note_last_child(parent)
end
