#!lua flags=allow-oom
-- Pauses or resumes the queue. ARGV: sender, call number, 'pause' or 'resume', and for a pause
-- optionally a tag that says whose it is: see pause_tag.lua.
-- Returns {0} if a slice of the backlog was moved and the client must call again, else {1}.
--#include receipt
--#include queue

local verb, tag = ARGV[3], ARGV[4]

local earlier = earlier_reply()
if earlier then return earlier end

local q = open_queue(base)
ensure_queue(q)
if verb == 'pause' then
  local meta = base .. 'meta'
  if call('HSET', meta, 'paused', '1') == 1 then
    -- Deleted first, so that it comes after `paused` in the hash.
    if call('HDEL', meta, 'ext.pause') == 1 or tag then call('HSET', meta, 'ext.pause', tag or '') end
  elseif tag then
    call('HSETNX', meta, 'ext.pause', '')
  end
  call('DEL', base .. 'marker')
  if not pause_ready(q) then return {0} end
  emit(q, 'paused')
  if tag and call('HGET', meta, 'ext.pause') == tag then
    local event = try('XREVRANGE', q.events, '+', '-', 'COUNT', '1')[1]
    if event then call('HSET', meta, 'ext.pause', tag .. ' ' .. event[1]) end
  end
else
  if not resume_ready() then return {0} end
  call('HDEL', base .. 'meta', 'paused')
  q.paused = false
  q.wake = can_pop(q)
  if not q.wake then mark_next_due(q) end
  emit(q, 'resumed')
end
close_queues()
return keep_reply({1})
