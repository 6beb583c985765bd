#!lua
-- Adds a batch of jobs. When Redis is full the whole call is refused before it starts.
-- ARGV: sender, call number, mode, then name, data, opts and plan for each job.
--   The mode is '' to add, 'check' to only validate, or JSON {key, fingerprint} to add only once.
--   A plan is '' for a plain job, else JSON: see queuecore/options.py.
-- Returns {'added', now, id before the first, exceptions} or {refusal, job's number}.
--   Each job that is not simply waiting under the next id has five items among the exceptions:
--   its number, id, state ('' if an existing job stands for it), priority and due time.
--#include receipt
--#include priority
--#include deduplicate
--#include adopt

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
    local q = plan.queue and open_queue(plan.queue) or home
    local refusal = priority_refusal(q, plan) or plan.parent and adoption_refusal(q, plan)
      or plan.staged and call('EXISTS', plan.staged) == 0 and 'staging_expired'
    if refusal then return {refusal, number} end
    plans[json] = plan
  end
end
if ARGV[3] == 'check' then return {'added', now, 0, {}} end

for _, q in pairs(opened) do ensure_queue(q) end
for _, plan in pairs(plans) do note_named_priority(plan.queue and opened[plan.queue] or home, plan) end

-- Data over 1 MiB was written to a key of its own beforehand, which now becomes the hash.
local function write_hash(key, plan, name, data, ...)
  if plan.staged then
    call('RENAME', plan.staged, key)
    call('PERSIST', key)
    call('HSET', key, 'name', name, ...)
  elseif call('HSET', key, 'name', name, 'data', data, ...) < select('#', ...) / 2 + 2 then
    -- BullMQ's obliterate resets the id counter but leaves the hashes that it does not know.
    call('DEL', key)
    call('HSET', key, 'name', name, 'data', data, ...)
  end
end

local function add_job(q, id, name, data, opts, plan)
  local key = q.base .. id
  if plan.id then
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
      write_hash(held_key, plan, name, data, 'opts', opts, 'jid', id)
    end
    if owner then return owner, '' end
  end
  local priority = choose_priority(q, plan)
  write_hash(key, plan, name, data, 'opts', opts,
    'timestamp', plan.timestamp and text(created) or now_text,
    'delay', due and text(delay) or '0', 'priority', priority > 0 and text(priority) or '0')
  if plan.dedup then call('HSET', key, 'deid', plan.dedup.id) end
  local state = plan.has_children and await_children(q, id, name)
    or place_new(q, id, name, due, priority, plan.lifo)
  if plan.parent then adopt(q, id, plan.parent, false) end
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

local exceptions = {}
for number = 1, count do
  local at = 4 * number
  local plan = plans[ARGV[at + 3]]
  local id, state, priority, due = add_job(plan.queue and opened[plan.queue] or home,
    plan.id or text(before + number), ARGV[at], ARGV[at + 1], ARGV[at + 2], plan)
  if plan.staged then call('UNLINK', plan.staged) end
  if state ~= 'waiting' or plan.id or plan.timestamp then
    local size = #exceptions
    exceptions[size + 1], exceptions[size + 2], exceptions[size + 3] = number, id, state
    exceptions[size + 4], exceptions[size + 5] = priority or 0, due or 0
  end
end
close_queues()

local reply = {'added', now, before, exceptions}
if once then call('SET', once.key, cmsgpack.pack(once.fingerprint, reply), 'EX', '86400') end
return keep_reply(reply)
