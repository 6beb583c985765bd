#!lua flags=allow-oom
-- Renews leases. Safe to resend: it only moves their expiry.
-- ARGV: lease ms ('' to only check), then id and token for each job.
-- Returns a flat list of the ids that are no longer held, each with 'cancelled' or 'lost'.
--#include stopping

local lease, asked, tokens, locks = ARGV[1], {}, {}, {}
for at = 2, #ARGV, 2 do
  local i = #asked + 1
  asked[i], tokens[i], locks[i] = ARGV[at], ARGV[at + 1], base .. ARGV[at] .. ':lock'
end

local ids, gone = {}, {}
for i, token in ipairs(call('MGET', unpack(locks))) do
  local id = asked[i]
  if token ~= tokens[i] then
    gone[#gone + 1] = id
    gone[#gone + 1] = call('ZSCORE', base .. 'ext:cancelled', id) and 'cancelled' or 'lost'
    call('PEXPIRE', stopping_key(base, id), STOPPING_MS)
    keep_queue_slot(id, 'XX')
  elseif lease ~= '' then
    call('PEXPIRE', locks[i], lease)
    ids[#ids + 1] = id
  end
end
if ids[1] then try('SREM', base .. 'stalled', unpack(ids)) end
return gone
