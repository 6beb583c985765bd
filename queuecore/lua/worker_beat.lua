#!lua flags=allow-oom
-- Publish one worker's heartbeat, and forget workers that have fallen silent.
-- ARGV: worker id, state, report, ms of silence after which a worker is gone.
-- Returns the worker's mode and concurrency controls, '' where there is none.
local workers = KEYS[1] .. 'ext:workers'
local id, state, report, silence = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)

redis.call('HSET', workers, id, string.format('%d %s ', now_ms + silence, state) .. report)
redis.call('PEXPIRE', workers, silence)

-- A sample keeps the work bounded however many workers there are.
local sample = redis.call('HRANDFIELD', workers, 5, 'WITHVALUES')
for i = 1, #sample, 2 do
  local other, expiry = sample[i], string.match(sample[i + 1], '^(%d+) %a+ ')
  if expiry and tonumber(expiry) <= now_ms then
    redis.call('HDEL', workers, other, other .. ' mode', other .. ' concurrency')
  end
end

local controls = redis.call('HMGET', workers, id .. ' mode', id .. ' concurrency')
return {controls[1] or '', controls[2] or ''}
