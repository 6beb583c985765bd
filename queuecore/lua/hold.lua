#!lua flags=allow-oom
-- Starts or ends a hold, or removes the rate limit from under one.
-- ARGV: sender, call number, then one of
--   'hold', ms: replaces any hold
--   'extend', ms: the same, unless the present hold lasts longer
--   'lift': ends the hold, or the rate limit's present window
--   'unlimit': removes the rate limit, and keeps a hold
-- Returns {how many keys or settings were removed}.
--#include receipt
--#include hold

local earlier = earlier_reply()
if earlier then return earlier end

local q, verb, ms = open_queue(base), ARGV[3], ARGV[4]
local limiter, rest, count = base .. 'limiter', held_for(), 0

if verb == 'lift' then
  count = call('DEL', limiter)
  clear_hold(q)
elseif verb == 'unlimit' then
  if q.rate_max then
    count = call('HDEL', base .. 'meta', 'max', 'duration')
    -- A window with no limit would pass for that of a BullMQ worker's own limiter.
    if rest then add_placeholder(text(rest)) else call('DEL', limiter) end
  end
else
  if verb == 'extend' and rest and rest >= tonumber(ms) then return {0} end
  ensure_queue(q)
  -- A window with no limit is that of a BullMQ worker's own limiter, which obeys a hold as it is.
  local has_own_limiter = not (rest or q.has_placeholder) and call('EXISTS', limiter) == 1
  if not (q.rate_max or has_own_limiter) then add_placeholder(ms) end
  call('SET', limiter, MANUAL_LIMIT, 'PX', ms)
  call('HSET', base .. 'meta', 'ext.hold', now_text .. ' ' .. text(now + ms))
  return keep_reply({0})
end

if count == 0 then return {0} end
q.wake = call('EXISTS', base .. 'wait', base .. 'prioritized') > 0
close_queues()
return keep_reply({count})
