--#include base
-- An open queue: its settings, and the arrivals that close_queues() writes in one command each.
-- A script opens more than its own queue only to reach the relatives of a flow job.

local opened = {}
-- The value of `limiter` in a hold, and of `max` in its placeholder: see hold.lua.
local MANUAL_LIMIT = '9007199254740991'
-- Smaller values in events are bounded well enough by their number: see event_bytes.lua.
local LARGE_EVENT_BYTES = 1024

local function open_queue(prefix)
  local q = opened[prefix]
  if q then return q end
  local meta = call('HMGET', prefix .. 'meta', 'opts.maxLenEvents', 'paused', 'version',
    'concurrency', 'max', 'duration', 'ext.defaultPriority', 'ext.bands')
  q = {
    base = prefix, events = prefix .. 'events', max_events = meta[1], paused = meta[2],
    version = meta[3], concurrency = meta[4], rate_max = meta[5], rate_duration = meta[6],
    default_priority = meta[7], bands = meta[8], emitted = false, wake = false,
  }
  if q.rate_max == MANUAL_LIMIT then q.rate_max, q.has_placeholder = false, true end
  opened[prefix] = q
  return q
end

-- A broken event stream must not leave a job half moved, so its errors are ignored.
local function emit(q, ...)
  q.emitted = true
  try('XADD', q.events, '*', 'event', ...)
end

-- BullMQ 5 keeps a paused queue's jobs in `paused`, and resumes by renaming that over `wait`.
-- Version 6 leaves them in `wait`, and merges the two. Many clients never state their version, and
-- only version 5's way loses nothing under both.
local function pauses_as_v5(q)
  return (tonumber((q.version or ''):match('^bullmq:(%d+)%.')) or 5) <= 5
end

-- While a queue is paused, arrivals must join whichever of the two lists holds the backlog.
local function ready_list(q)
  local wait, paused = q.base .. 'wait', q.base .. 'paused'
  if q.paused and (call('EXISTS', paused) == 1 or pauses_as_v5(q) and call('EXISTS', wait) == 0) then
    return paused
  end
  return wait
end

local function mark_next_due(q)
  local first = call('ZRANGE', q.base .. 'delayed', '0', '0', 'WITHSCORES')
  if first[2] then try('ZADD', q.base .. 'marker', text(math.floor(first[2] / 4096)), '1') end
end

local function write_arrivals(q)
  if q.waiting then
    call_many('LPUSH', ready_list(q), q.waiting)
    q.waiting = nil
  end
  local ranked = q.prioritized
  if ranked then
    local count = #ranked / 2
    local turn = call('INCRBY', q.base .. 'pc', text(count)) - count
    for i = 1, count do
      ranked[2 * i - 1] = text(ranked[2 * i - 1] * 4294967296 + (turn + i) % 4294967296)
    end
    call_many('ZADD', q.base .. 'prioritized', ranked)
    q.prioritized = nil
  end
  if q.delayed then
    call_many('ZADD', q.base .. 'delayed', q.delayed)
    q.delayed = nil
    mark_next_due(q)
  end
end

local function close_queues()
  for _, q in pairs(opened) do
    write_arrivals(q)
    if q.wake and not q.paused then try('ZADD', q.base .. 'marker', '0', '0') end
    if q.emitted then try('XTRIM', q.events, 'MAXLEN', '~', q.max_events or '10000') end
  end
end

-- Adding a job or changing a setting creates the queue. A `meta` that is there keeps its version,
-- which is the hint at how the queue must be paused.
local function ensure_queue(q)
  if q.max_events then return end
  q.max_events = '10000'
  if call('EXISTS', q.base .. 'meta') == 0 then call('HSET', q.base .. 'meta', 'version', '@VERSION@') end
  call('HSET', q.base .. 'meta', 'opts.maxLenEvents', q.max_events)
end
