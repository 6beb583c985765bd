--#include queue
-- The endings that a worker's `on_end` has yet to hear of. Without such a worker, none is noted.
-- `q.listeners` is when one was last seen that wants every ending, and when any was.
-- A member of `ext:endings` is "<number> <deliveries> <state> <id>", scored by when it is due.

-- After so long, a worker with no `on_end` takes it that the listeners are gone for good.
local LISTENER_SILENCE_MS = 300000
local ENDINGS_MS, MAX_DROPPED = 7 * 86400000, '1000'

local function last_listeners(q)
  local for_all, for_any = (q.listeners or ''):match('^(%d+) (%d+)$')
  return tonumber(for_all) or 0, tonumber(for_any) or 0
end

local function wants_ending(q, state)
  local for_all, for_any = last_listeners(q)
  if state == 'completed' then return for_all > now - LISTENER_SILENCE_MS end
  return for_any > now - ENDINGS_MS
end

local function note_ending(q, id, state)
  -- With the time, since a job that is moved takes its number to a queue that counts by itself.
  local number = format('%d%09d', now, call('HINCRBY', q.base .. 'meta', 'ext.endings', '1') % 1e9)
  call('HSET', q.base .. id, 'ext.ending', number)
  call('ZADD', q.base .. 'ext:endings', now_text, number .. ' 0 ' .. state .. ' ' .. id)
  if not q.has_endings then call('PEXPIRE', q.base .. 'ext:endings', text(ENDINGS_MS)) end
  q.has_endings = true
end

-- A job that is about to be deleted or to run again is kept as it ended. `how` is RENAME or COPY.
local function keep_for_listeners(q, key, how)
  local number = try('HGET', key, 'ext.ending')
  if type(number) ~= 'string' then return end
  call('HDEL', key, 'ext.ending')
  call(how, key, q.base .. 'ext:ended-' .. number)
  call('PEXPIRE', q.base .. 'ext:ended-' .. number, text(ENDINGS_MS))
end

local function forget_ending(member)
  local number, id = member:match('^(%d+) %d+ %a+ (.*)')
  if call('ZREM', base .. 'ext:endings', member) == 0 or not number then return end
  if call('UNLINK', base .. 'ext:ended-' .. number) == 0 and try('HGET', base .. id, 'ext.ending') == number then
    call('HDEL', base .. id, 'ext.ending')
  end
end

-- Returns true once the listeners and all of their endings are forgotten.
local function drop_listeners()
  for _, member in ipairs(call('ZRANGE', base .. 'ext:endings', '0', MAX_DROPPED)) do
    forget_ending(member)
  end
  if call('EXISTS', base .. 'ext:endings') == 1 then return false end
  call('HDEL', base .. 'meta', 'ext.listeners')
  return true
end
