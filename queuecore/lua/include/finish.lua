--#include errors
--#include lists
--#include outcome
--#include delete
--#include event_bytes
-- The first half of an exchange: storing what a worker has finished.

-- A finish is four arguments: the id, and at these offsets its token, result or reason, and plan.
local FINISH_ARGS, TOKEN, VALUE, PLAN = 4, 1, 2, 3

-- A result over 1 MiB is written just before this script, in one transaction with it.
-- The plan's `written` is then true, or the key of the parent that it was also written to.
-- A full Redis refuses transactions, and only then does such a result come as an argument.
local function withdraw_result(id, plan)
  if plan.written and not call('ZSCORE', base .. 'completed', id) then
    try('HDEL', base .. id, 'returnvalue')
  end
end

local function refuse(refused, id, plan, cause)
  withdraw_result(id, plan)
  refused[#refused + 1], refused[#refused + 2] = id, cause
end

-- Takes the jobs that their worker may finish out of `active`. Returns their ids, where their
-- arguments start, the plans by their JSON, and the set of those that were not in `active`.
local function release_finished(first, refused)
  local args, locks, family, count = ARGV, {}, {}, 0
  for at = first, #args, FINISH_ARGS do
    local key = base .. args[at]
    count = count + 1
    locks[count], family[2 * count - 1] = key .. ':lock', key .. ':dependencies'
    family[2 * count] = key .. ':unsuccessful'
  end
  local tokens = call('MGET', unpack(locks))
  local some_have_children = call('EXISTS', unpack(family)) > 0

  local plans, ids, places, accepted = {}, {}, {}, 0
  for i = 1, count do
    local at = first + FINISH_ARGS * (i - 1)
    local id, json = args[at], args[at + PLAN]
    local plan = plans[json]
    if not plan then
      plan = cjson.decode(json)
      plans[json] = plan
    end
    if tokens[i] ~= args[at + TOKEN] then
      refuse(refused, id, plan, call('ZSCORE', base .. 'ext:cancelled', id) and 'cancelled' or 'lost')
    elseif some_have_children and plan.to == 'completed'
      and call('EXISTS', family[2 * i - 1], family[2 * i]) > 0 then
      refuse(refused, id, plan, 'children')
    else
      accepted = accepted + 1
      ids[accepted], places[accepted], locks[accepted] = id, at, locks[i]
    end
  end
  if accepted == 0 then return ids end

  -- A set of the wrong type must stop the script now, while the jobs are still in `active`.
  for _, plan in pairs(plans) do
    if plan.to ~= 'queue' then call('ZCARD', base .. plan.to) end
  end
  local absent = leave_active(ids)
  call('DEL', unpack(locks, 1, accepted))
  if accepted == 1 or call('EXISTS', base .. 'stalled') == 1 then
    try('SREM', base .. 'stalled', unpack(ids))
  end
  return ids, places, plans, absent
end

-- The scheduler keeps the outcome of a run that is not kept itself.
local function note_deleted_run(id, state)
  local key = base .. id:gsub(':%d+$', '')
  if try('HEXISTS', key, 'name') == 1 then
    call('HSET', key, 'ext.deletedRun', cjson.encode({id = id, state = state, at = now_text}))
  end
end

-- Finishes start at ARGV[first]. Adds pairs of an id and a cause to `refused` and to `errors`.
local function finish_jobs(q, first, refused, errors)
  local ids, places, plans, absent = release_finished(first, refused)
  if not ids[1] then return end
  if q.groups then
    q.groups.free_slots(ids, function(i)
      return plans[ARGV[places[i] + PLAN]].to == 'completed' and not absent[ids[i]]
    end)
  end

  local args, entries, discarded = ARGV, {completed = {}, failed = {}}, {}
  local current, completed, large_bytes = 0, 0, 0
  local function store_rest()
    for i = current + 1, #ids do
      current = i
      local id, at = ids[i], places[i]
      local value, plan = args[at + VALUE], plans[args[at + PLAN]]
      if #value > LARGE_EVENT_BYTES and not plan.written then large_bytes = large_bytes + #value end
      if absent[id] then
        refuse(refused, id, plan, 'lost')
      else
        local to = plan.to
        STORE[to](q, id, value, plan)
        if to == 'completed' then completed = completed + 1 end
        local set = entries[to]
        if plan.discard then
          discarded[#discarded + 1] = id
          if id:sub(1, 7) == 'repeat:' then note_deleted_run(id, to) end
        elseif set then
          if plan.ttl then call('ZADD', base .. 'ext:expiry', text(now + plan.ttl), id) end
          local size = #set
          set[size + 1], set[size + 2] = now_text, id
        end
      end
    end
  end
  -- Raising would lose the whole batch, which has left `active`. Only the one job is set aside.
  repeat
    local is_done, cause = xpcall(store_rest, with_line)
    if not is_done then
      local id = ids[current]
      try('HSET', base .. id, 'finishedOn', now_text,
        'failedReason', 'Its outcome could not be stored: ' .. cause:gsub('^user_script:%d+: ', ''))
      call('ZADD', base .. 'failed', now_text, id)
      refuse(refused, id, plans[args[places[current] + PLAN]], 'lost')
      errors[#errors + 1], errors[#errors + 2] = id, cause
    end
  until is_done

  for state, set in pairs(entries) do
    if set[1] then call('ZADD', base .. state, unpack(set)) end
  end
  if completed > 0 then try('HINCRBY', base .. 'metrics:completed', 'count', text(completed)) end
  if large_bytes > 0 then bound_events(q, large_bytes) end
  if discarded[1] then delete_jobs(q, discarded, 'option') end
  local trims = #ids + EXTRA_TRIMS
  for _, plan in pairs(plans) do
    if plan.keep_count or plan.keep_age then
      trims = trims - trim_finished(q, base .. plan.to, plan.keep_count, plan.keep_age, trims)
    end
  end
  q.ended = completed > 0 or entries.failed[1] or discarded[1]
end
