#!lua flags=allow-oom
-- For a worker that lived through an outage, in which its leases ran out. It gets back those of
-- the jobs that nobody has recovered. The rest were not abandoned, so their stall is taken back.
-- ARGV: lease ms, then for each job its id, token, and its claims and stalls as of that claim.
-- Returns the ids that the worker holds. Safe to resend.
--#include base

local lease, held = ARGV[1], {}
local FIRST_JOB, JOB_ARGS = 2, 4
for at = FIRST_JOB, #ARGV, JOB_ARGS do
  local id, token, claims, stalls = unpack(ARGV, at, at + JOB_ARGS - 1)
  local key = base .. id
  local lock, stored = try('GET', key .. ':lock'), try('HMGET', key, 'ats', 'stc')
  if lock == token or not lock and stored[1] == claims and call('LPOS', base .. 'active', id) then
    call('SET', key .. ':lock', token, 'PX', lease)
    try('SREM', base .. 'stalled', id)
    held[#held + 1] = id
  elseif tonumber(stored[2]) == stalls + 1 then
    call('HSET', key, 'stc', stalls)
  end
end
return held
