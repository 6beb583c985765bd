--#include parents
-- Tying new jobs into a flow.

-- Stands among a parent's dependencies until its last child has been added, which may be in a
-- later slice. Otherwise the first children could finish and release the parent too early.
local function hold_of(parent_key)
  return parent_key .. ':adding'
end

local function await_children(q, id, name)
  call('SADD', q.base .. id .. ':dependencies', hold_of(q.base .. id))
  call('ZADD', q.base .. 'waiting-children', now_text, id)
  emit(q, 'added', 'jobId', id, 'name', name)
  emit(q, 'waiting-children', 'jobId', id)
  return 'waiting-children'
end

-- Why this job cannot have that parent, or nil.
local function adoption_refusal(q, plan)
  local parent = plan.parent
  if not parent.in_flow and call('EXISTS', parent.key) == 0 then return 'no_parent' end
  local present = plan.id and call('HGET', q.base .. plan.id, 'parentKey')
  if present and present ~= parent.key and call('EXISTS', present) == 1 then return 'other_parent' end
end

local function adopt(q, id, parent, existed)
  local key, dependencies = q.base .. id, parent.key .. ':dependencies'
  local known = existed and call('HGET', key, 'parentKey') == parent.key
  if not known or call('SISMEMBER', dependencies, hold_of(parent.key)) == 1 then
    call('HSET', key, 'parentKey', parent.key, 'parent', parent.json)
    call('SADD', dependencies, key)
    if existed and call('ZSCORE', q.base .. 'completed', id) then
      child_completed(key, parent.key, parent.json)
    end
  end
  if parent.last_child and call('SREM', dependencies, hold_of(parent.key)) == 1 then
    local prefix, parent_id = parent_of(parent.key, parent.json)
    release_if_free(prefix, parent_id)
  end
end
