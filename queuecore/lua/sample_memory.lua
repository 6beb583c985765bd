#!lua flags=no-writes
-- The memory that some jobs take, picked evenly from one key of ids.
-- ARGV: the key's name after the prefix, most jobs to pick.
-- Returns {ids in the key, the key's own bytes, jobs picked, their bytes}.
--#include base

local key, most = base .. ARGV[1], tonumber(ARGV[2])
-- Without SAMPLES, five fields would stand for a job's whole hash, whichever holds its data.
local JOB_FIELDS = '64'
local PARTS = {':logs', ':processed', ':dependencies', ':failed', ':unsuccessful'}

local kind = call('TYPE', key).ok
if kind ~= 'list' and kind ~= 'zset' then return {0, 0, 0, 0} end
local count = call(kind == 'list' and 'LLEN' or 'ZCARD', key)
local picked, bytes = math.min(count, most), 0
for i = 1, picked do
  -- Anywhere in its own stretch, or jobs that alternate in size could all be missed.
  local first, last = math.floor((i - 1) * count / picked), math.floor(i * count / picked) - 1
  local rank = text(math.random(first, last))
  local job = base .. call(kind == 'list' and 'LRANGE' or 'ZRANGE', key, rank, rank)[1]
  bytes = bytes + (call('MEMORY', 'USAGE', job, 'SAMPLES', JOB_FIELDS) or 0)
  for _, part in ipairs(PARTS) do bytes = bytes + (call('MEMORY', 'USAGE', job .. part) or 0) end
end
return {count, call('MEMORY', 'USAGE', key), picked, bytes}
