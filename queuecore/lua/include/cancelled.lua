--#include base
-- BullMQ may have removed a cancelled job or reused its id, and then the entry is stale.
-- The mark repeats the job's creation time, so a hash that was written over fails the test too.

local function is_marked_cancelled(key)
  local fields = try('HMGET', key, 'ext.cancelled', 'timestamp')
  return fields[1] and fields[1] == fields[2]
end
