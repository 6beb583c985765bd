#!lua flags=allow-oom
-- Renews leases. Safe to resend: it only moves their expiry.
-- ARGV: lease ms ('' to only check), then id and token for each job.
-- Returns a flat list of the ids that are no longer held, each with 'cancelled' or 'lost'.
--#include base

local locks, ids, gone = {}, {}, {}
for at = 2, #ARGV, 2 do locks[at / 2] = base .. ARGV[at] .. ':lock' end
for i, token in ipairs(call('MGET', unpack(locks))) do
  local id = ARGV[2 * i]
  if token ~= ARGV[2 * i + 1] then
    gone[#gone + 1] = id
    gone[#gone + 1] = call('ZSCORE', base .. 'ext:cancelled', id) and 'cancelled' or 'lost'
  elseif ARGV[1] ~= '' then
    call('PEXPIRE', locks[i], ARGV[1])
    ids[#ids + 1] = id
  end
end
if ids[1] then try('SREM', base .. 'stalled', unpack(ids)) end
return gone
