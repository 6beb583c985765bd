--#include lists
--#include claim
-- The first half of an exchange: storing what a worker has finished.

-- The plan '': a first attempt's success, of a job with no parent, deduplication or retention.
local PLAIN = {to = 'completed'}

-- Lua builds every function anew on each call. Most calls have only plain successes and need
-- none of these, which would cost a fifth of such a call.
local built
local function uncommon()
  if built then return built end
--#include outcome
--#include notes
  built = {store = store, delete_jobs = delete_jobs, trim_finished = trim_finished,
    bound_events = bound_events, append_log = append_log, set_progress = set_progress}
  return built
end

-- A result over 1 MiB is written just before this script, in one transaction with it.
-- A full Redis refuses transactions, and only then does such a result come as an argument.
local function withdraw_result(id)
  local key = base .. id
  if not call('ZSCORE', base .. 'completed', id) then try('HDEL', key, 'returnvalue') end
end

-- Finishes start at ARGV[first], four items each: id, token, result or reason, and plan.
-- Returns a flat list of the ids that were refused, each with the cause.
local function finish_jobs(q, first)
  local locks, family, count = {}, {}, 0
  for at = first, #ARGV, 4 do
    local key = base .. ARGV[at]
    count = count + 1
    locks[count], family[2 * count - 1] = key .. ':lock', key .. ':dependencies'
    family[2 * count] = key .. ':unsuccessful'
  end
  local tokens = call('MGET', unpack(locks))
  local some_have_children = call('EXISTS', unpack(family)) > 0

  local plans, refused, ids, places, held = {[''] = PLAIN}, {}, {}, {}, {}
  local function refuse(id, plan, cause)
    if plan.written then withdraw_result(id) end
    refused[#refused + 1] = id
    refused[#refused + 1] = cause
  end
  local accepted = 0
  for i = 1, count do
    local at = first + 4 * i - 4
    local id, plan = ARGV[at], plans[ARGV[at + 3]]
    if not plan then
      plan = cjson.decode(ARGV[at + 3])
      plans[ARGV[at + 3]] = plan
    end
    if tokens[i] ~= ARGV[at + 1] then
      refuse(id, plan, call('ZSCORE', base .. 'ext:cancelled', id) and 'cancelled' or 'lost')
    elseif some_have_children and plan.to == 'completed'
      and call('EXISTS', family[2 * i - 1], family[2 * i]) > 0 then
      refuse(id, plan, 'children')
    else
      accepted = accepted + 1
      ids[accepted], places[accepted], held[accepted] = id, at, locks[i]
    end
  end
  if accepted == 0 then return refused end

  -- A set of the wrong type must stop the script now, while the jobs are still in `active`.
  for _, plan in pairs(plans) do
    if plan.to ~= 'queue' then call('ZCARD', base .. plan.to) end
  end
  local absent = leave_active(ids)
  call('DEL', unpack(held))
  if accepted == 1 or call('EXISTS', base .. 'stalled') == 1 then
    try('SREM', base .. 'stalled', unpack(ids))
  end

  local done, discarded, completed, large_bytes = {}, {}, 0, 0
  local entries = {completed = done, failed = {}}
  for i = 1, accepted do
    local id, at = ids[i], places[i]
    local value, plan = ARGV[at + 2], plans[ARGV[at + 3]]
    if #value > LARGE_EVENT_BYTES and not plan.written then large_bytes = large_bytes + #value end
    if absent[id] then
      refuse(id, plan, 'lost')
    elseif plan == PLAIN and type(try('HSET', base .. id,
      'returnvalue', value, 'finishedOn', now_text, 'atm', '1')) == 'number' then
      emit(q, 'completed', 'jobId', id, 'returnvalue', value, 'prev', 'active')
      local size = #done
      done[size + 1], done[size + 2], completed = now_text, id, completed + 1
    elseif plan == PLAIN or not pcall(uncommon().store, q, id, value, plan) then
      -- Raising would lose the whole batch, which has left `active`. This one is set aside.
      try('HSET', base .. id, 'finishedOn', now_text,
        'failedReason', 'Its outcome could not be stored: a key that it needs has the wrong type.')
      call('ZADD', base .. 'failed', now_text, id)
      refuse(id, plan, 'lost')
    else
      if plan.to == 'completed' then completed = completed + 1 end
      local set = entries[plan.to]
      if plan.discard then
        discarded[#discarded + 1] = id
      elseif set then
        local size = #set
        set[size + 1], set[size + 2] = now_text, id
        if plan.ttl then call('ZADD', base .. 'ext:expiry', text(now + plan.ttl), id) end
      end
    end
  end

  for state, set in pairs(entries) do
    if set[1] then call('ZADD', base .. state, unpack(set)) end
  end
  if completed > 0 then try('HINCRBY', base .. 'metrics:completed', 'count', text(completed)) end
  if large_bytes > 0 then uncommon().bound_events(q, large_bytes) end
  if discarded[1] then uncommon().delete_jobs(q, discarded, 'option') end
  -- Trimming outruns the finishes, yet a large backlog cannot make one call slow.
  local allowance = accepted + 200
  for _, plan in pairs(plans) do
    if plan.keep_count or plan.keep_age then
      allowance = allowance
        - uncommon().trim_finished(q, base .. plan.to, plan.keep_count, plan.keep_age, allowance)
    end
  end
  q.ended = completed > 0 or entries.failed[1] or discarded[1]
  return refused
end
