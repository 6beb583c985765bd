#!lua flags=allow-oom
-- Leave a control for a live worker, which reads it with its next heartbeat.
-- ARGV: worker id, setting (mode or concurrency), value.
-- Returns 1, or 0 if there is no such worker.
local workers = KEYS[1] .. 'ext:workers'
local id, setting, value = ARGV[1], ARGV[2], ARGV[3]
local clock = redis.call('TIME')

local expiry = string.match(redis.call('HGET', workers, id) or '', '^(%d+) %a+ ')
if not expiry or tonumber(expiry) <= clock[1] * 1000 then
  return 0
end

local field = id .. ' ' .. setting
-- A later pause or resume must not swallow a stop that the worker has yet to read.
if not string.find(redis.call('HGET', workers, field) or '', '^stop ') then
  -- The time tells the worker a repeated command from one that it has already obeyed.
  redis.call('HSET', workers, field, value .. ' ' .. clock[1] .. '.' .. clock[2])
end
return 1
