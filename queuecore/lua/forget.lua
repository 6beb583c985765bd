#!lua flags=allow-oom
-- Deletes the keys of a queue that has no jobs and no schedulers left.
-- Returns 0 and deletes nothing if one has arrived: without its counter, ids would be reused.
--#include queue

-- A line is left only if BullMQ has deleted its jobs. Returns false if it has done only a slice.
local function forget_groups(groups)
  local SLICE_GROUPS = 1000
  local records, lines = groups.records, groups.lines
  local left = call('ZRANGEBYSCORE', records.keys.backlog, '-inf', '(0', 'LIMIT', '0', text(SLICE_GROUPS))
  for _, name in ipairs(left) do call('UNLINK', lines.keys({name = name})) end
  call_many('ZREM', records.keys.backlog, left)
  local deferred = call('HRANDFIELD', groups.deferred, text(SLICE_GROUPS), 'WITHVALUES')
  for i = 1, #deferred, 2 do
    call('UNLINK', lines.keys({name = deferred[i + 1]}))
    call('HDEL', groups.deferred, deferred[i])
  end
  if #left == SLICE_GROUPS or #deferred == 2 * SLICE_GROUPS then return false end
  for name in pairs(groups.settings.names or {}) do
    call('UNLINK', lines.name_key(name), lines.name_key(name, true))
  end
  for _, key in pairs(records.keys) do call('UNLINK', key) end
  call('UNLINK', groups.slots, groups.heads, base .. 'de')
  return true
end

local function keys(names)
  for i, name in ipairs(names) do names[i] = base .. name end
  return unpack(names)
end

if has_ready() or call('EXISTS', keys({'active', 'delayed', 'waiting-children',
  'completed', 'failed', 'ext:cancelled', 'repeat'})) > 0 then return 0 end
if not forget_groups(groups_of(open_queue(base))) then return 0 end
forget_ready()
for _, name in ipairs(call('ZRANGE', base .. 'ext:pending-actions', '0', '-1')) do
  call('UNLINK', base .. 'ext:pending-' .. name)
end
call('UNLINK', keys({'meta', 'id', 'marker', 'stalled', 'stalled-check', 'limiter', 'events',
  'metrics:completed', 'metrics:completed:data', 'metrics:failed', 'metrics:failed:data',
  'ext:bands', 'ext:expiry', 'ext:receipts', 'ext:workers', 'ext:declared', 'ext:declarers',
  'ext:event-bytes', 'ext:window', 'ext:staged-edit', 'ext:batches',
  'ext:stand-ins', 'ext:attempts', 'ext:stopping', 'ext:pending-actions'}))
return 1
