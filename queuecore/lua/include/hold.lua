--#include queue
-- A hold is `limiter` at MANUAL_LIMIT, with the hold's length as its TTL.
--
-- BullMQ's workers read `limiter` only under some maximum. A held queue that has none gets a
-- placeholder in `meta`, which is too high to limit anything and so may outlive the hold. It
-- replaces a BullMQ worker's own limiter, though, so it is taken away as soon as can be.

-- The ms that the queue's hold still lasts, or nil if it has none.
local function held_for()
  if call('GET', base .. 'limiter') ~= MANUAL_LIMIT then return nil end
  local rest = call('PTTL', base .. 'limiter')
  return rest > 0 and rest or nil
end

local function add_placeholder(ms)
  call('HSET', base .. 'meta', 'max', MANUAL_LIMIT, 'duration', '1')
  -- From Redis 7.4 on, it goes by itself. Whoever sets a real limit also clears this expiry.
  try('HPEXPIRE', base .. 'meta', ms, 'FIELDS', '2', 'max', 'duration')
end

-- Removes what a hold has put into `meta`.
local function clear_hold(q)
  if q.has_placeholder then call('HDEL', base .. 'meta', 'max', 'duration') end
  call('HDEL', base .. 'meta', 'ext.hold')
end
