--#include base
-- Whether a queue's jobs have been starting. It only reads.

local MAX_EVENTS = 20

-- Whether one of the newest events after `since` has one of these names.
local function has_event(names, since)
  local newest, bytes = '+', 0
  -- One at a time, since an event may carry a large result.
  for _ = 1, MAX_EVENTS do
    local entry = try('XREVRANGE', base .. 'events', newest, text(since + 1), 'COUNT', '1')[1]
    if not entry then break end
    if names[entry[2][2]] then return true end
    newest, bytes = '(' .. entry[1], bytes + #table.concat(entry[2])
    if bytes > MAX_BYTES then break end
  end
  return false
end

local function has_finished(state, since)
  return (tonumber(try('ZCOUNT', base .. state, '(' .. text(since), '+inf')) or 0) > 0
end

-- Whether a job has started or ended since then, or the queue has been resumed.
-- The counts of those states spare it a look at the empty ones.
local function has_moved(since, active, completed, failed)
  local newest = active > 0 and try('LINDEX', base .. 'active', '0')
  local started = type(newest) == 'string' and tonumber(try('HGET', base .. newest, 'processedOn'))
  return (started or 0) > since
    or completed > 0 and has_finished('completed', since) or failed > 0 and has_finished('failed', since)
    or has_event({active = true, completed = true, resumed = true}, since)
end
