#!lua flags=allow-oom
-- Makes a run its scheduler's current one, unless another is unfinished. Safe to run twice.
-- ARGV: scheduler id, run id.
-- Returns the id of the run that is in the way, or ''.
--#include base

local key, run = base .. 'repeat:' .. ARGV[1], ARGV[2]
if call('EXISTS', key) == 0 then return '' end
local current = try('HGET', key, 'ext.running')
if type(current) == 'string' and current ~= run then
  local fields = try('HMGET', base .. current, 'timestamp', 'finishedOn')
  if fields[1] and not fields[2] then return current end
end
try('HSET', key, 'ext.running', run)
return ''
