#!lua flags=allow-oom
-- Starts or ends a hold, or sets or removes the rate limit under one.
-- ARGV: sender, call number, then one of
--   'hold', ms: replaces any hold
--   'extend', ms: the same, unless jobs are held back for longer already
--   'lift': ends the hold, or the rate limit's present window
--   'limit', ms, max, expected fields: sets the rate limit, which applies to the open window too
--   'unlimit', 0, 0, expected fields: removes the rate limit, and keeps a hold
-- Returns {how many keys or settings were removed, or for 'limit' added},
--   or {-1} if the expected fields differ: see expected.lua.
--#include receipt
--#include hold
--#include expected

local verb, ms, max, expected = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local earlier = earlier_reply()
if earlier then return earlier end
if expected and differs_from(expected) then return {-1} end

local q = open_queue(base)
local limiter, rest, count = base .. 'limiter', held_for(), 0
-- The count of a window that a hold has interrupted. The next claim after the hold restores it.
local held_window = base .. 'ext:window'

if verb == 'lift' then
  count = math.min(call('DEL', limiter, held_window), 1)
  clear_hold(q)
elseif verb == 'limit' then
  ensure_queue(q)
  count = call('HSET', base .. 'meta', 'max', max, 'duration', ms)
  local window = (rest or call('EXISTS', limiter) == 0) and held_window or limiter
  local left = call('PTTL', window)
  if left > 0 then
    -- The window keeps its start. If by its new length it has ended, this deletes it.
    local elapsed = math.max((q.rate_max and tonumber(q.rate_duration) or left) - left, 0)
    call('PEXPIRE', window, text(ms - elapsed))
  end
elseif verb == 'unlimit' then
  if q.rate_max then
    count = call('HDEL', base .. 'meta', 'max', 'duration')
    call('DEL', held_window)
    -- A window with no limit would pass for that of a BullMQ worker's own limiter.
    if rest then add_placeholder(text(rest)) else call('DEL', limiter) end
  end
else
  if verb == 'extend' and rest and rest >= tonumber(ms) then return {0} end
  -- A short hold must not end a longer window, or a fresh window's jobs would start after it.
  if q.rate_max and not rest and call('PTTL', limiter) > tonumber(ms) then
    local is_used_up = (tonumber(call('GET', limiter)) or 0) >= (tonumber(q.rate_max) or 0)
    if verb == 'extend' and is_used_up then return {0} end
    call('RENAME', limiter, held_window)
  end
  ensure_queue(q)
  -- A window with no limit is that of a BullMQ worker's own limiter, which obeys a hold as it is.
  local has_own_limiter = not (rest or q.has_placeholder) and call('EXISTS', limiter) == 1
  if not (q.rate_max or has_own_limiter) then add_placeholder(ms) end
  call('SET', limiter, MANUAL_LIMIT, 'PX', ms)
  call('HSET', base .. 'meta', 'ext.hold', now_text .. ' ' .. text(now + ms))
  -- Workers sleep until the end that they know of, so only an earlier one need wake them.
  if not rest or rest <= tonumber(ms) then return keep_reply({0}) end
end

if count == 0 and (verb == 'lift' or verb == 'unlimit') then return {0} end
q.wake = can_pop(q)
close_queues()
return keep_reply({count})
