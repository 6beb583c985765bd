--#include groups
-- An open queue: its settings, and the arrivals that close_queues() writes in one command each.
-- A script opens more than its own queue only to reach the relatives of a flow job.

local opened = {}
-- The value of `limiter` in a hold, and of `max` in its placeholder: see hold.lua.
local MANUAL_LIMIT = '9007199254740991'
-- Smaller values in events are bounded well enough by their number: see event_bytes.lua.
local LARGE_EVENT_BYTES = 1024
local DEFAULT_MAX_EVENTS = '10000'

local function open_queue(prefix)
  local q = opened[prefix]
  if q then return q end
  local meta = call('HMGET', prefix .. 'meta', 'opts.maxLenEvents', 'paused', 'version',
    'concurrency', 'max', 'duration', 'ext.defaultPriority', 'ext.bands', 'ext.maxSize', 'ext.groups',
    'ext.listeners')
  q = {
    base = prefix, events = prefix .. 'events', max_events = meta[1], paused = meta[2],
    version = meta[3], concurrency = meta[4], rate_max = meta[5], rate_duration = meta[6],
    default_priority = meta[7], bands = meta[8], max_size = meta[9], emitted = false, wake = false,
    listeners = meta[11],
  }
  if q.rate_max == MANUAL_LIMIT then q.rate_max, q.has_placeholder = false, true end
  if meta[10] then q.groups = open_groups(q, decode_object(meta[10])) end
  opened[prefix] = q
  return q
end

-- A broken event stream must not leave a job half moved, so its errors are ignored.
local function emit(q, ...)
  q.emitted = true
  try('XADD', q.events, '*', 'event', ...)
end

local function mark_next_due(q)
  local due = next_due(q.base)
  if due then try('ZADD', q.base .. 'marker', text(due), '1') end
end

local function write_arrivals(q)
  write_ready(q)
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
    if q.emitted then try('XTRIM', q.events, 'MAXLEN', '~', q.max_events or DEFAULT_MAX_EVENTS) end
  end
end

-- Adding a job or changing a setting creates the queue. A `meta` that is there keeps its version,
-- which is the hint at how the queue must be paused.
local function ensure_queue(q)
  if q.max_events then return end
  q.max_events = DEFAULT_MAX_EVENTS
  if call('EXISTS', q.base .. 'meta') == 0 then call('HSET', q.base .. 'meta', 'version', '@VERSION@') end
  call('HSET', q.base .. 'meta', 'opts.maxLenEvents', q.max_events)
end
