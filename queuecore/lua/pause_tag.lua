#!lua flags=no-writes
-- The tag that pause.lua left, and whether the queue has been resumed and paused again since.
-- Returns {tag or false, 'same', 'resumed' or 'unknown'}, or nil if the queue is not paused.
--#include base

local meta = base .. 'meta'
local paused, tag = unpack(call('HMGET', meta, 'paused', 'ext.pause'))
if not paused then return nil end
if not tag then return {false, 'unknown'} end

-- BullMQ's resume and pause know nothing of the tag, but they delete `paused` and add it again.
-- A small hash keeps its fields in the order of their arrival, and the tag arrived after `paused`.
if try('OBJECT', 'ENCODING', meta) ~= 'listpack' then return {tag, 'unknown'} end
for _, field in ipairs(call('HKEYS', meta)) do
  if field == 'paused' then return {tag, 'same'} end
  if field == 'ext.pause' then return {tag, 'resumed'} end
end
