#!lua flags=allow-oom
-- Records that a worker, which declares schedules on this queue, is alive.
-- ARGV: worker id, its release, ms of silence after which it is gone.
-- Returns 'alive' if it counted as alive until now, else 'new'.
-- `ext:declarers` holds "worker ID" = "EXPIRY RELEASE" and "release RELEASE" = "FIRST_SEEN SURVEYED".
--#include base

local MEMORY_MS = 30 * 86400000
local key, worker, release = base .. 'ext:declarers', 'worker ' .. ARGV[1], ARGV[2]
local silence = ARGV[3]

local expiry = tonumber(string.match(call('HGET', key, worker) or '0', '^%d+'))
call('HSET', key, worker, text(now + silence) .. ' ' .. release)
call('HSETNX', key, 'release ' .. release, now_text .. ' 0')
call('PEXPIRE', key, text(MEMORY_MS))
return expiry > now and 'alive' or 'new'
