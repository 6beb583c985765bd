#!lua flags=no-writes
-- Everything that the overview shows of a queue, as one flat list: see status.py.
-- Returns nil if the queue does not exist, unless there is an argument.
--#include cancelled
--#include classic
--#include group_records
--#include movement
--#include ready

local even_if_absent = ARGV[1]

-- Longer than an idle BullMQ worker goes without looking for a job.
local STANDSTILL_MS = 10000
local MAX_CHECKED_CANCELLED, MAX_CHECKED_LEASES, MAX_CHECKED_PRIORITIES = 20, 1000, 6

-- Only a worker that never met a queue object, or a flow, leaves jobs without a `meta`.
local meta = try('HGETALL', base .. 'meta')
if not (even_if_absent or meta.err or meta[1]) and call('EXISTS', base .. 'id') == 0 then return nil end
local settings = {}
for i = 1, #meta, 2 do settings[meta[i]] = meta[i + 1] end

local broken
local function count(command, name)
  local size = try(command, base .. name)
  if type(size) == 'number' then return size end
  broken = name
  return 0
end

-- Most queues have none of these keys, and one call can tell.
local has_rare = call('EXISTS', base .. 'ext:cancelled', base .. 'waiting-children',
  base .. 'repeat', base .. 'limiter') > 0
local waiting, prioritized, all_in_wait = count_ready(count)
local delayed, active = 0, 0
if call('EXISTS', base .. 'delayed', base .. 'active') > 0 then
  delayed, active = count('ZCARD', 'delayed'), count('LLEN', 'active')
end
local cancelled = has_rare and count('ZCARD', 'ext:cancelled') or 0
if cancelled > 0 and cancelled <= MAX_CHECKED_CANCELLED then
  -- Few enough to leave out the stale entries here; larger sets wait for the retention sweep.
  for _, id in ipairs(call('ZRANGE', base .. 'ext:cancelled', '0', '-1')) do
    if not is_marked_cancelled(base .. id) then cancelled = cancelled - 1 end
  end
end

-- The format does not store when a job became ready, so this is the latest time known to be no later.
local function ready_since(id)
  local fields = try('HMGET', base .. id, 'timestamp', 'processedOn', 'ext.readyOn', 'opts', 'ats')
  if not fields[1] then return nil end
  local since = tonumber(fields[3] or fields[1]) or now
  if not fields[3] then
    local opts = decode_object(fields[4])
    since = math.max(since + (tonumber(opts.delay) or 0), tonumber(opts.runAt) or 0)
  end
  -- Only a retry by hand leaves a job that has run without the time of its claim.
  local ran = fields[2] or fields[5] and try('HGET', base .. 'meta', 'ext.retriedOn')
  return math.min(math.max(since, tonumber(ran) or 0), now)
end

local oldest
local function consider(ids)
  for _, id in ipairs(ids) do
    local since = ready_since(id)
    if since then oldest = math.min(oldest or since, since) end
  end
end

if waiting > 0 then consider(waiting_ends(all_in_wait)) end
if prioritized > 0 then consider(priority_heads(MAX_CHECKED_PRIORITIES)) end
if prioritized > 0 and settings['ext.groups'] then consider(priority_heads(MAX_CHECKED_PRIORITIES, true)) end
if delayed > 0 then
  -- With no worker to promote it, a job that is due waits here.
  local due = next_due(base)
  if due <= now then oldest = math.min(oldest or due, due) end
end

-- Abandoned jobs sink to the old end of the list.
local expired = 0
if active > 0 then
  local locks = call('LRANGE', base .. 'active', text(-MAX_CHECKED_LEASES), '-1')
  for i, id in ipairs(locks) do locks[i] = base .. id .. ':lock' end
  expired = #locks - call('EXISTS', unpack(locks))
end

local function stored(...)
  local value = try(...)
  return type(value) == 'string' and value
end

-- All groups, those whose ready jobs are held, and the blocked.
local function count_groups()
  local keys = group_records(base, {}).keys
  local with_turn = call('ZCARD', keys.turns) - (call('ZSCORE', keys.turns, '') and 1 or 0)
  local due = call('ZCOUNT', keys.timers, '-inf', now_text)
  local held = call('ZCOUNT', keys.backlog, '-inf', '(0') - with_turn - due
  return {call('ZCARD', keys.backlog), held, call('ZCARD', keys.blocked)}
end

local limiter = has_rare and stored('GET', base .. 'limiter')
local completed, failed = count('ZCARD', 'completed'), count('ZCARD', 'failed')
local still_since = now - STANDSTILL_MS
local standstill = oldest and oldest < still_since and not settings.paused
  and not has_moved(still_since, active, completed, failed)
local held_from, held_until = (settings['ext.hold'] or ''):match('^(%d+) (%d+)$')
local hold_ignored = limiter and held_from and now < tonumber(held_until)
  and has_event({active = true}, tonumber(held_from))
return {
  waiting, prioritized, delayed, has_rare and count('ZCARD', 'waiting-children') or 0, active,
  completed, failed, cancelled,
  now, oldest or false, expired, has_rare and count('ZCARD', 'repeat') or 0,
  limiter, limiter and call('PTTL', base .. 'limiter'),
  stored('HGET', base .. 'metrics:completed', 'count'), stored('HGET', base .. 'metrics:failed', 'count'),
  standstill or false, hold_ignored or false, not settings['opts.maxLenEvents'] and is_classic(base),
  meta.err and 'meta' or broken or false, meta.err and {} or meta,
  settings['ext.groups'] and count_groups() or false, settings.concurrency and count_stopping() or 0,
}
