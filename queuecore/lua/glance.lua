#!lua flags=no-writes
-- The least that tells whether a queue needs a closer look: see glance.py.
-- Returns one string, since thousands are read at a time: a digit for each of "is under way",
-- "needs tidying" and "retention is due", and then the stamp. A key of the wrong type raises.
--#include tidy
--#include upkeep

local function size(command, name)
  return call(command, base .. name)
end

local function has_unwell_worker()
  for _, record in ipairs(call('HVALS', base .. 'ext:workers')) do
    if (tonumber(record:match('^(%d+) unwell ')) or 0) > now then return true end
  end
  return false
end

local function glance()
  local paused, hold, max = unpack(call('HMGET', base .. 'meta', 'paused', 'ext.hold', 'max'))
  local waiting, prioritized = count_ready(size)
  local is_under_way = waiting + prioritized > 0 and not paused
  local active, delayed, due, cancelled = 0, 0, 0, 0
  if call('EXISTS', base .. 'active', base .. 'delayed', base .. 'repeat', base .. 'ext:cancelled') > 0 then
    active, delayed, cancelled = size('LLEN', 'active'), size('ZCARD', 'delayed'), size('ZCARD', 'ext:cancelled')
    due = next_due(base) or 0
    is_under_way = is_under_way or active > 0
      or not paused and (delayed > 0 and due <= now or (first_score('repeat') or math.huge) <= now)
  end
  -- Each report of attempts renews its stream's expiry.
  return format('%d%d%d%s %s %d %d %d %d %d %d %d %d %d %d',
    (is_under_way or has_unwell_worker()) and 1 or 0,
    (hold or max == MANUAL_LIMIT or waiting > 0 and not paused and has_paused_list(base)) and 1 or 0,
    (cancelled > 0 or is_retention_due()) and 1 or 0,
    paused and 'paused' or '', call('GET', base .. 'id') or '', waiting, prioritized, active, delayed, due,
    cancelled, size('ZCARD', 'completed'), size('ZCARD', 'failed'), size('XLEN', 'events'),
    call('PEXPIRETIME', base .. 'ext:attempts'))
end

local is_readable, reply = pcall(glance)
return is_readable and reply
