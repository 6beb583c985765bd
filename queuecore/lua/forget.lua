#!lua flags=allow-oom
-- Deletes the keys of a queue that has no jobs and no schedulers left.
-- Returns 0 and deletes nothing if one has arrived: without its counter, ids would be reused.
--#include ready

local function keys(names)
  for i, name in ipairs(names) do names[i] = base .. name end
  return unpack(names)
end

if has_ready() or call('EXISTS', keys({'active', 'delayed', 'waiting-children',
  'completed', 'failed', 'ext:cancelled', 'repeat'})) > 0 then return 0 end
forget_ready()
call('UNLINK', keys({'meta', 'id', 'marker', 'stalled', 'stalled-check', 'limiter', 'events',
  'metrics:completed', 'metrics:completed:data', 'metrics:failed', 'metrics:failed:data',
  'ext:bands', 'ext:expiry', 'ext:receipts', 'ext:workers', 'ext:declared', 'ext:declarers',
  'ext:event-bytes', 'ext:window', 'ext:staged-edit', 'ext:batches',
  'ext:stand-ins', 'ext:attempts'}))
return 1
