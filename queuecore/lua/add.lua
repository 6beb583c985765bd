#!lua
-- Adds a batch of jobs. When Redis is full the whole call is refused before it starts.
-- ARGV: sender, call number, mode, then name, data, opts and plan for each job.
--   The mode is '' to add, 'check' to only validate, or JSON with any of
--     key, fingerprint   add only once
--     more               further calls follow, so a queue with a maximum size answers 'bounded'
--     fill               add the first jobs that fit, where otherwise all must
--   A plan is JSON, or '' if it is empty: see plans.py.
--   Jobs of several saved calls share a batch by having each call's key as their plan's `once`.
-- Returns {'added', now, id before the first, exceptions} or {refusal, job's number}.
--   A further item is the number of jobs taken if `fill` left some, or the limit that is 'full'.
--   Each job that is not simply waiting under the next id has five items among the exceptions:
--   its number, id, state ('' if an existing job stands for it), priority and due time.
--#include classic
--#include receipt
--#include priority
--#include place
--#include deduplicate
--#include adopt
--#include room
--#include stand_ins
--#lazy deduplicate child_deleted keep_for_listeners take_room adoption_refusal await_children adopt note_last_child
--#lazy open_groups

local args, mode = ARGV, ARGV[3]
-- A job is four arguments: the name, and at these offsets its data, opts and plan.
local FIRST_JOB, JOB_ARGS, DATA, OPTS, PLAN = 4, 4, 1, 2, 3
local ONCE_SECONDS, NEW_JOB_FIELDS = '86400', 6

local earlier = earlier_reply()
if earlier then return earlier end

local how = mode ~= '' and mode ~= 'check' and cjson.decode(mode)
local once = how and how.key and how
if once then
  local stored = call('GET', once.key)
  if stored then
    local fingerprint, reply = cmsgpack.unpack(stored)
    -- The rest of these jobs may wait for room for longer than a key lasts.
    if once.fill then call('EXPIRE', once.key, ONCE_SECONDS) end
    -- The receipt is a write, for WAIT's sake: see earlier_reply.
    return fingerprint == once.fingerprint and keep_reply(reply) or {'key_reused', 1}
  end
end

local home = open_queue(base)
local plans, count = {}, (#args - FIRST_JOB + 1) / JOB_ARGS
-- Jobs in a row mostly share a plan, which is then read once. Each run is {plan, first, last}.
local runs, run_json = {}, nil

-- There is no rollback, so everything that can be refused is refused before the first write.
check_pushable()
for at = FIRST_JOB, #args, JOB_ARGS do
  local json = args[at + PLAN]
  if json ~= run_json then
    local number, plan = (at - FIRST_JOB) / JOB_ARGS + 1, plans[json]
    if not plan then
      plan = json ~= '' and cjson.decode(json) or {}
      local q = plan.queue and open_queue(plan.queue) or home
      plan.earlier = plan.once and call('GET', plan.once)
      local refusal = priority_refusal(q, plan) or plan.parent and adoption_refusal(q, plan)
        or plan.staged and call('EXISTS', plan.staged) == 0 and 'staging_expired'
        or plan.earlier and 'key_reused'
      if refusal and plan.earlier ~= '' then return {refusal, number} end
      plans[json] = plan
    end
    if run_json then runs[#runs].last = number - 1 end
    runs[#runs + 1], run_json = {plan = plan, first = number, last = count}, json
  end
end
for i = #runs, 1, -1 do
  if runs[i].plan.earlier then table.remove(runs, i) end
end
if home.groups and runs[2] then
  local names = {}
  for i = 1, #runs do names[i] = runs[i].plan.group or false end
  home.groups.records.preload(names)
end
local has_max_size
for prefix, q in pairs(opened) do
  local refusal = not q.max_events and classic_refusal(prefix)
  if refusal then return refusal end
  has_max_size = has_max_size or is_bounded(q)
end
if mode == 'check' then return {'added', now, 0, {}} end

local taken
if has_max_size then
  if how and how.more then return {'bounded', 1} end
  local full, fitting
  for _, run in ipairs(runs) do
    local q = run.plan.queue and opened[run.plan.queue] or home
    local limit, room = take_room(q, run.plan, run.last - run.first + 1)
    if limit and not full then full, fitting = limit, run.first - 1 + room end
  end
  if full then
    if not (how and how.fill) or fitting == 0 then return {'full', fitting + 1, limit_row(full)} end
    while runs[#runs].first > fitting do runs[#runs] = nil end
    runs[#runs].last, count, taken = fitting, fitting, fitting
  end
end

for _, q in pairs(opened) do ensure_queue(q) end
for _, plan in pairs(plans) do note_named_priority(plan.queue and opened[plan.queue] or home, plan) end

-- Data over 1 MiB was written to a key of its own beforehand, which now becomes the hash.
local function write_hash(key, at, staged, created, delay, priority)
  if staged then
    call('RENAME', staged, key)
    call('PERSIST', key)
    return call('HSET', key, 'name', args[at], 'opts', args[at + OPTS],
      'timestamp', created, 'delay', delay, 'priority', priority)
  end
  if call('HSET', key, 'name', args[at], 'data', args[at + DATA], 'opts', args[at + OPTS],
    'timestamp', created, 'delay', delay, 'priority', priority) < NEW_JOB_FIELDS then
    -- BullMQ's obliterate resets the id counter but leaves the hashes that it does not know.
    call('DEL', key)
    write_hash(key, at, staged, created, delay, priority)
  end
end

-- The id of the job that stands for a new one with an id or a deduplication rule, or nil to add it.
local function stand_in_for(q, id, at, plan, due)
  local key = q.base .. id
  if plan.id then
    if plan.parent and is_done_with(key, plan.parent) then
      note_last_child(plan.parent)
      return id
    end
    if call('EXISTS', key) == 1 then
      if plan.parent then adopt(q, id, plan.parent, true) end
      emit(q, 'duplicated', 'jobId', id)
      return id
    end
    call('ZREM', q.base .. 'ext:cancelled', id)
  end
  if not plan.dedup then return nil end
  local owner, held = deduplicate(q, id, plan.dedup, due)
  if held then
    local held_key = q.base .. 'dn:' .. plan.dedup.id
    call('DEL', held_key)
    write_hash(held_key, at, plan.staged, '0', '0', '0')
    call('HDEL', held_key, 'timestamp', 'delay', 'priority')
    call('HSET', held_key, 'jid', id)
  end
  if owner and plan.promised then note_stand_in(q, id, owner) end
  return owner
end

local away = 0
for _, run in ipairs(runs) do
  if run.plan.queue then
    away = away + run.last - run.first + 1
    call('INCRBY', run.plan.queue .. 'id', text(run.last - run.first + 1))
  end
end
local before = call('INCRBY', base .. 'id', text(count - away)) - count + away
local exceptions = {}

local function add_run(plan, first, last)
  local q = plan.queue and opened[plan.queue] or home
  local own_id, dedup, parent, staged, lifo = plan.id, plan.dedup, plan.parent, plan.staged, plan.lifo
  local timestamp, has_children = plan.timestamp, plan.has_children
  local created = timestamp or now
  local delay = plan.at and math.max(plan.at - created, 0) or plan.delay or 0
  local due = delay > 0 and created + delay
  local created_text, delay_text = timestamp and text(created) or now_text, due and text(delay) or '0'
  local prefix, shared_priority = q.base, not q.bands and choose_priority(q, plan)
  if plan.group then groups_of(q).use() end
  local groups = q.groups
  for number = first, last do
    local at = FIRST_JOB + JOB_ARGS * (number - 1)
    local id, state, priority = own_id or format('%d', before + number), '', 0
    local stand_in = (own_id or dedup) and stand_in_for(q, id, at, plan, due)
    if not stand_in then
      priority = shared_priority or choose_priority(q, plan)
      write_hash(prefix .. id, at, staged, created_text, delay_text, priority > 0 and text(priority) or '0')
      if dedup then call('HSET', prefix .. id, 'deid', dedup.id) end
      if groups then groups.expect(id, plan.group, not own_id, parent) end
      state = has_children and await_children(q, id, args[at], plan.seed)
        or place_new(q, id, args[at], due, priority, lifo)
      if parent then adopt(q, id, parent, false) end
    end
    if state ~= 'waiting' or own_id or timestamp then
      local size = #exceptions
      exceptions[size + 1], exceptions[size + 2], exceptions[size + 3] = number, stand_in or id, state
      exceptions[size + 4], exceptions[size + 5] = priority, not stand_in and due or 0
    end
  end
  if staged then call('UNLINK', staged) end
  if plan.once then call('SET', plan.once, '', 'EX', ONCE_SECONDS) end
  if plan.ends_flow then call('HDEL', plan.ends_flow, 'ext.flowSeed', 'ext.note', 'ext.notedOn') end
end

for _, run in ipairs(runs) do add_run(run.plan, run.first, run.last) end
close_queues()

local reply = {'added', now, before, exceptions, taken}
if once then call('SET', once.key, cmsgpack.pack(once.fingerprint, reply), 'EX', ONCE_SECONDS) end
return keep_reply(reply)
