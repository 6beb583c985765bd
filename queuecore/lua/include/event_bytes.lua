--#include base
-- Keeps the event stream within a size in bytes. An event carries its job's whole result, which is
-- where BullMQ's waitUntilFinished reads it, so a limit on their number is not enough.

local MAX_EVENT_BYTES = 32 * 1048576
local CHECKPOINT_BYTES = 262144

-- Call it with the size of the large values just emitted. `ext:event-bytes` holds checkpoints:
-- a time, scored by how many such bytes had been emitted by then.
local function bound_events(q, bytes)
  local checkpoints = q.base .. 'ext:event-bytes'
  local newest = call('ZRANGE', checkpoints, '-1', '-1', 'WITHSCORES')
  local before = tonumber(newest[2]) or 0
  local total = before + bytes
  if newest[1] and math.floor(before / CHECKPOINT_BYTES) == math.floor(total / CHECKPOINT_BYTES) then
    call('ZREM', checkpoints, newest[1])
  end
  call('ZADD', checkpoints, text(total), now_text)
  local excess = text(total - MAX_EVENT_BYTES)
  local cut = call('ZREVRANGEBYSCORE', checkpoints, excess, '-inf', 'LIMIT', '0', '1')[1]
  if not cut then return end
  try('XTRIM', q.events, 'MINID', text(math.min(cut + 1, now)))
  call('ZREMRANGEBYSCORE', checkpoints, '-inf', excess)
end
