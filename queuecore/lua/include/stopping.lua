--#include base
-- A cancelled job leaves `active` at once, but its handler takes time to stop. Until then it counts
-- towards the limits. The handler's worker prolongs that time as it checks its leases.

local STOPPING_MS = '2000'

-- A group waits for as long as this key lasts.
local function stopping_key(prefix, id)
  return prefix .. 'ext:stopping-' .. redis.sha1hex(id)
end

-- For the queue's own concurrency, these jobs are in one set, by when each has stopped.
local function keep_queue_slot(id, condition)
  local key = base .. 'ext:stopping'
  if call('ZADD', key, condition, 'CH', text(now + STOPPING_MS), id) == 0 then return end
  call('ZREMRANGEBYSCORE', key, '-inf', now_text)
  call('PEXPIRE', key, STOPPING_MS)
end

local function count_stopping()
  return call('ZCOUNT', base .. 'ext:stopping', '(' .. now_text, '+inf')
end

local function ms_until_first_stop()
  return call('ZRANGEBYSCORE', base .. 'ext:stopping', '(' .. now_text, '+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2] - now
end
