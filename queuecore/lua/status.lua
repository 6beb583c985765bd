#!lua flags=no-writes
-- Everything that the overview shows of a queue, as one JSON object of strings and counts.
-- Returns nil if the queue does not exist, unless there is an argument.
--#include state

-- Only a worker that never met a queue object, or a flow, leaves jobs without a `meta`.
local meta = try('HGETALL', base .. 'meta')
if not (ARGV[1] or meta.err or meta[1]) and call('EXISTS', base .. 'id') == 0 then return nil end

local broken
local function count(command, name)
  local size = try(command, base .. name)
  if type(size) == 'number' then return size end
  broken = name
  return 0
end

local wait, paused = count('LLEN', 'wait'), count('LLEN', 'paused')
local prioritized, delayed = count('ZCARD', 'prioritized'), count('ZCARD', 'delayed')
local active, cancelled = count('LLEN', 'active'), count('ZCARD', 'ext:cancelled')
if cancelled > 0 and cancelled <= 20 then
  -- Few enough to leave out the stale entries here; larger sets wait for the retention sweep.
  for _, id in ipairs(call('ZRANGE', base .. 'ext:cancelled', '0', '-1')) do
    if not is_marked_cancelled(base .. id) then cancelled = cancelled - 1 end
  end
end

local settings = {}
for i = 1, #meta, 2 do settings[meta[i]] = meta[i + 1] end

-- The format does not store when a job became ready, so this is the latest time known to be no later.
local function ready_since(id)
  local fields = try('HMGET', base .. id, 'timestamp', 'processedOn', 'ext.readyOn', 'opts', 'ats')
  if not fields[1] then return nil end
  local since, stored = tonumber(fields[3] or fields[1]) or now, fields[4] or ''
  if not fields[3] and (stored:find('"delay"', 1, true) or stored:find('"runAt"', 1, true)) then
    local opts = decode_object(stored)
    since = math.max(since + (tonumber(opts.delay) or 0), tonumber(opts.runAt) or 0)
  end
  -- Only a retry by hand leaves a job that has run without the time of its claim.
  local ran = fields[2] or fields[5] and settings['ext.retriedOn']
  return math.min(math.max(since, tonumber(ran) or 0), now)
end

local oldest
local function consider(id)
  local since = ready_since(id)
  if since then oldest = math.min(oldest or since, since) end
end

-- The oldest is at one end of a list, or at the head of one of the priorities.
for name, length in pairs({wait = wait, paused = paused}) do
  if length > 0 then consider(call('LINDEX', base .. name, '-1')) end
  if length > 1 then consider(call('LINDEX', base .. name, '0')) end
end
if prioritized > 0 then
  local key, floor = base .. 'prioritized', '0'
  for _ = 1, 6 do
    local head = call('ZRANGEBYSCORE', key, floor, '+inf', 'WITHSCORES', 'LIMIT', '0', '1')
    if not head[1] then break end
    consider(head[1])
    floor = text((math.floor(head[2] / 4294967296) + 1) * 4294967296)
  end
  local top = math.floor(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2] / 4294967296)
  consider(call('ZRANGEBYSCORE', key, text(top * 4294967296), '+inf', 'LIMIT', '0', '1')[1])
end
if delayed > 0 then
  -- With no worker to promote it, a job that is due waits here.
  local due = math.floor(call('ZRANGE', base .. 'delayed', '0', '0', 'WITHSCORES')[2] / 4096)
  if due <= now then oldest = math.min(oldest or due, due) end
end

-- Abandoned jobs sink to the old end of the list.
local expired = 0
if active > 0 then
  local locks = call('LRANGE', base .. 'active', '-1000', '-1')
  for i, id in ipairs(locks) do locks[i] = base .. id .. ':lock' end
  expired = #locks - call('EXISTS', unpack(locks))
end

local function number_at(...)
  local value = try(...)
  return type(value) == 'string' and value or nil
end

local limiter = number_at('GET', base .. 'limiter')
local counts = {
  wait + paused, prioritized, delayed, count('ZCARD', 'waiting-children'), active,
  count('ZCARD', 'completed'), count('ZCARD', 'failed'), cancelled,
}
return cjson.encode({
  now = now_text, meta = settings, counts = counts, oldest = oldest and text(oldest),
  expired = expired, schedulers = count('ZCARD', 'repeat'), broken = meta.err and 'meta' or broken,
  limiter = limiter, limiter_ttl = limiter and call('PTTL', base .. 'limiter'),
  completed = number_at('HGET', base .. 'metrics:completed', 'count'),
  failed = number_at('HGET', base .. 'metrics:failed', 'count'),
})
