#!lua flags=allow-oom
-- Leave a control for a live worker, which reads it with its next heartbeat.
-- ARGV: worker id, setting (mode or concurrency), value.
-- Returns 1, or 0 if there is no such worker.
--#include base

local workers = base .. 'ext:workers'
local id, setting, value = ARGV[1], ARGV[2], ARGV[3]

local expiry = string.match(call('HGET', workers, id) or '', '^(%d+) %a+ ')
if not expiry or tonumber(expiry) <= now then
  return 0
end

local field = id .. ' ' .. setting
-- A later pause or resume must not swallow a stop that the worker has yet to read.
if not string.find(call('HGET', workers, field) or '', '^stop ') then
  -- The time tells the worker a repeated command from one that it has already obeyed.
  call('HSET', workers, field, value .. ' ' .. clock[1] .. '.' .. clock[2])
end
return 1
