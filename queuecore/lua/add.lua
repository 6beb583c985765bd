#!lua
-- Adds a batch of jobs. When Redis is full the whole call is refused before it starts.
-- ARGV: sender, call number, mode, then name, data, opts and plan for each job.
--   The mode is '' to add, 'check' to only validate, or JSON {key, fingerprint} to add only once.
--   A plan is JSON, or '' if it is empty: see plans.py.
-- Returns {'added', now, id before the first, exceptions} or {refusal, job's number}.
--   Each job that is not simply waiting under the next id has five items among the exceptions:
--   its number, id, state ('' if an existing job stands for it), priority and due time.
--#include classic
--#include receipt
--#include priority
--#include place
--#include deduplicate
--#include adopt

local args, mode = ARGV, ARGV[3]
-- A job is four arguments: the name, and at these offsets its data, opts and plan.
local FIRST_JOB, JOB_ARGS, DATA, OPTS, PLAN = 4, 4, 1, 2, 3
local ONCE_SECONDS, NEW_JOB_FIELDS = '86400', 6

local earlier = earlier_reply()
if earlier then return earlier end

local once = mode ~= '' and mode ~= 'check' and cjson.decode(mode)
if once then
  local stored = call('GET', once.key)
  if stored then
    local fingerprint, reply = cmsgpack.unpack(stored)
    -- The receipt is a write, for WAIT's sake: see earlier_reply.
    return fingerprint == once.fingerprint and keep_reply(reply) or {'key_reused', 1}
  end
end

local home = open_queue(base)
local plans, count, away = {}, 0, 0

-- There is no rollback, so everything that can be refused is refused before the first write.
check_pushable()
for at = FIRST_JOB, #args, JOB_ARGS do
  count = count + 1
  local json = args[at + PLAN]
  if not plans[json] then
    local plan = json ~= '' and cjson.decode(json) or {}
    local q = plan.queue and open_queue(plan.queue) or home
    local refusal = priority_refusal(q, plan) or plan.parent and adoption_refusal(q, plan)
      or plan.staged and call('EXISTS', plan.staged) == 0 and 'staging_expired'
    if refusal then return {refusal, count} end
    plans[json] = plan
  end
end
for prefix, q in pairs(opened) do
  local refusal = not q.max_events and classic_refusal(prefix)
  if refusal then return refusal end
end
if mode == 'check' then return {'added', now, 0, {}} end

for _, q in pairs(opened) do ensure_queue(q) end
for _, plan in pairs(plans) do note_named_priority(plan.queue and opened[plan.queue] or home, plan) end

-- Data over 1 MiB was written to a key of its own beforehand, which now becomes the hash.
local function write_hash(key, plan, name, data, opts, created, delay, priority)
  if plan.staged then
    call('RENAME', plan.staged, key)
    call('PERSIST', key)
    return call('HSET', key, 'name', name, 'opts', opts,
      'timestamp', created, 'delay', delay, 'priority', priority)
  end
  if call('HSET', key, 'name', name, 'data', data, 'opts', opts,
    'timestamp', created, 'delay', delay, 'priority', priority) < NEW_JOB_FIELDS then
    -- BullMQ's obliterate resets the id counter but leaves the hashes that it does not know.
    call('DEL', key)
    write_hash(key, plan, name, data, opts, created, delay, priority)
  end
end

local function add_job(q, id, name, data, opts, plan)
  local key = q.base .. id
  if plan.id then
    if plan.parent and is_done_with(key, plan.parent) then
      note_last_child(plan.parent)
      return id, ''
    end
    if call('EXISTS', key) == 1 then
      if plan.parent then adopt(q, id, plan.parent, true) end
      emit(q, 'duplicated', 'jobId', id)
      return id, ''
    end
    call('ZREM', q.base .. 'ext:cancelled', id)
  end
  local created = plan.timestamp or now
  local delay = plan.at and math.max(plan.at - created, 0) or plan.delay or 0
  local due = delay > 0 and created + delay
  if plan.dedup then
    local owner, held = deduplicate(q, id, plan.dedup, due)
    if held then
      local held_key = q.base .. 'dn:' .. plan.dedup.id
      call('DEL', held_key)
      write_hash(held_key, plan, name, data, opts, '0', '0', '0')
      call('HDEL', held_key, 'timestamp', 'delay', 'priority')
      call('HSET', held_key, 'jid', id)
    end
    if owner then return owner, '' end
  end
  local priority = choose_priority(q, plan)
  write_hash(key, plan, name, data, opts, plan.timestamp and text(created) or now_text,
    due and text(delay) or '0', priority > 0 and text(priority) or '0')
  if plan.dedup then call('HSET', key, 'deid', plan.dedup.id) end
  local state = plan.has_children and await_children(q, id, name, plan.seed)
    or place_new(q, id, name, due, priority, plan.lifo)
  if plan.parent then adopt(q, id, plan.parent, false) end
  return id, state, priority, due
end

if next(opened, next(opened)) then
  for at = FIRST_JOB, #args, JOB_ARGS do
    local queue = plans[args[at + PLAN]].queue
    if queue then
      away = away + 1
      call('INCR', queue .. 'id')
    end
  end
end
local before = call('INCRBY', base .. 'id', text(count - away)) - count + away

local exceptions = {}
for number = 1, count do
  local at = FIRST_JOB + JOB_ARGS * (number - 1)
  local plan = plans[args[at + PLAN]]
  local id, state, priority, due = add_job(plan.queue and opened[plan.queue] or home,
    plan.id or format('%d', before + number), args[at], args[at + DATA], args[at + OPTS], plan)
  if plan.staged then call('UNLINK', plan.staged) end
  if plan.ends_flow then call('HDEL', plan.ends_flow, 'ext.flowSeed', 'ext.note', 'ext.notedOn') end
  if state ~= 'waiting' or plan.id or plan.timestamp then
    local size = #exceptions
    exceptions[size + 1], exceptions[size + 2], exceptions[size + 3] = number, id, state
    exceptions[size + 4], exceptions[size + 5] = priority or 0, due or 0
  end
end
close_queues()

local reply = {'added', now, before, exceptions}
if once then call('SET', once.key, cmsgpack.pack(once.fingerprint, reply), 'EX', ONCE_SECONDS) end
return keep_reply(reply)
