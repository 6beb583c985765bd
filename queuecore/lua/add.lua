#!lua
-- Adds a batch of jobs. When Redis is full the whole call is refused before it starts.
-- ARGV: sender, call number, mode, then name, data, opts and plan for each job.
--   The mode is '' to add, 'check' to only validate, or JSON {key, fingerprint} to add only once.
--   A plan is '' for a plain job, else JSON: see queuecore/plans.py.
-- Returns {'added', now, id before the first, exceptions} or {refusal, job's number}.
--   Each job that is not simply waiting under the next id has five items among the exceptions:
--   its number, id, state ('' if an existing job stands for it), priority and due time.
--#include classic
--#include receipt
--#include priority
--#include place

-- Lua builds every function anew on each call, so those that a plain add does not need are
-- built only once a plan asks for them.
local deduplicate_job, check_parent, join_parent, wait_for_children, skip_child
local function prepare_links()
--#include deduplicate
--#include adopt
  deduplicate_job, check_parent, join_parent, wait_for_children =
    deduplicate, adoption_refusal, adopt, await_children
  function skip_child(key, parent)
    if not is_done_with(key, parent) then return false end
    note_last_child(parent)
    return true
  end
end

local earlier = earlier_reply()
if earlier then return earlier end

local once = ARGV[3] ~= '' and ARGV[3] ~= 'check' and cjson.decode(ARGV[3])
if once then
  local stored = call('GET', once.key)
  if stored then
    local fingerprint, reply = cmsgpack.unpack(stored)
    -- The receipt is a write, for WAIT's sake: see earlier_reply.
    return fingerprint == once.fingerprint and keep_reply(reply) or {'key_reused', 1}
  end
end

local count = (#ARGV - 3) / 4
local home = open_queue(base)
local plans = {[''] = {}}

-- There is no rollback, so everything that can be refused is refused before the first write.
call('LLEN', base .. 'wait')
for number = 1, count do
  local json = ARGV[4 * number + 3]
  if not plans[json] then
    local plan = cjson.decode(json)
    if not join_parent and (plan.dedup or plan.parent or plan.has_children) then prepare_links() end
    local q = plan.queue and open_queue(plan.queue) or home
    local refusal = priority_refusal(q, plan) or plan.parent and check_parent(q, plan)
      or plan.staged and call('EXISTS', plan.staged) == 0 and 'staging_expired'
    if refusal then return {refusal, number} end
    plans[json] = plan
  end
end
for prefix, q in pairs(opened) do
  local refusal = not q.max_events and classic_refusal(prefix)
  if refusal then return refusal end
end
if ARGV[3] == 'check' then return {'added', now, 0, {}} end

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
    'timestamp', created, 'delay', delay, 'priority', priority) < 6 then
    -- BullMQ's obliterate resets the id counter but leaves the hashes that it does not know.
    call('DEL', key)
    write_hash(key, plan, name, data, opts, created, delay, priority)
  end
end

local function add_job(q, id, name, data, opts, plan)
  local key = q.base .. id
  if plan.id then
    if plan.parent and skip_child(key, plan.parent) then return id, '' end
    if call('EXISTS', key) == 1 then
      if plan.parent then join_parent(q, id, plan.parent, true) end
      emit(q, 'duplicated', 'jobId', id)
      return id, ''
    end
    call('ZREM', q.base .. 'ext:cancelled', id)
  end
  local created = plan.timestamp or now
  local delay = plan.at and math.max(plan.at - created, 0) or plan.delay or 0
  local due = delay > 0 and created + delay
  if plan.dedup then
    local owner, held = deduplicate_job(q, id, plan.dedup, due)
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
  local state = plan.has_children and wait_for_children(q, id, name, plan.seed)
    or place_new(q, id, name, due, priority, plan.lifo)
  if plan.parent then join_parent(q, id, plan.parent, false) end
  return id, state, priority, due
end

local away = 0
if next(opened, next(opened)) then
  for number = 1, count do
    local queue = plans[ARGV[4 * number + 3]].queue
    if queue then
      away = away + 1
      call('INCR', queue .. 'id')
    end
  end
end
local before = call('INCRBY', base .. 'id', text(count - away)) - count + away

local exceptions, arguments = {}, ARGV
local is_unranked, plain = not (home.bands or home.default_priority), plans['']
for number = 1, count do
  local at = 4 * number
  local plan, name = plans[arguments[at + 3]], arguments[at]
  local id = plan.id or format('%d', before + number)
  if plan == plain and is_unranked then
    write_hash(base .. id, plan, name, arguments[at + 1], arguments[at + 2], now_text, '0', '0')
    place_new(home, id, name, nil, 0)
  else
    local added, state, priority, due = add_job(plan.queue and opened[plan.queue] or home,
      id, name, arguments[at + 1], arguments[at + 2], plan)
    if plan.staged then call('UNLINK', plan.staged) end
    if plan.ends_flow then call('HDEL', plan.ends_flow, 'ext.flowSeed', 'ext.note', 'ext.notedOn') end
    if state ~= 'waiting' or plan.id or plan.timestamp then
      local size = #exceptions
      exceptions[size + 1], exceptions[size + 2], exceptions[size + 3] = number, added, state
      exceptions[size + 4], exceptions[size + 5] = priority or 0, due or 0
    end
  end
end
close_queues()

local reply = {'added', now, before, exceptions}
if once then call('SET', once.key, cmsgpack.pack(once.fingerprint, reply), 'EX', '86400') end
return keep_reply(reply)
