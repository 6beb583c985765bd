#!lua flags=allow-oom
-- Keeps the list of the descendants that an action has yet to reach: see pending_actions.py.
-- Safe to resend. It runs on a full Redis too, where a delete is what frees memory.
-- ARGV: the action's name, then ms until others may finish it and any fields and values to add.
--   With only the name, it is forgotten.
--#include base

local KEPT_SECONDS, FIRST_FIELD = '604800', 3
local name, ms = ARGV[1], ARGV[2]
local index, key = base .. 'ext:pending-actions', base .. 'ext:pending-' .. name

if not ms then
  call('UNLINK', key)
  return call('ZREM', index, name)
end
if ARGV[FIRST_FIELD] then
  call('HSET', key, 'at', now_text, unpack(ARGV, FIRST_FIELD))
  call('EXPIRE', key, KEPT_SECONDS)
end
call('ZADD', index, text(now + ms), name)
return call('EXPIRE', index, KEPT_SECONDS)
