--#include base
-- Makes a script safe to resend after a lost reply.
-- Its first arguments name a sender, which has one call in flight at a time, and number that call.

local sender, call_number = ARGV[1], tonumber(ARGV[2])
local RECEIPT_MS = '600000'

-- The reply that this call got the first time, or nil if it has not run.
local function earlier_reply()
  local stored = call('HGET', base .. 'ext:receipts', sender)
  if not stored then return nil end
  local _, last = cmsgpack.unpack_one(stored)
  if last < call_number then return nil end
  if last > call_number then return {err = 'STALE the sender has given up on this call'} end
  -- A write, since from Redis 7.2 on WAIT covers only what its own connection has written.
  call('PEXPIRE', base .. 'ext:receipts', RECEIPT_MS)
  return (select(3, cmsgpack.unpack(stored)))
end

local function keep_reply(reply)
  local key = base .. 'ext:receipts'
  if call('HSET', key, sender, cmsgpack.pack(call_number, now, reply)) == 1 then
    -- Each new sender clears out a few departed ones, so the hash stays small on a busy queue.
    local sample = call('HRANDFIELD', key, '4', 'WITHVALUES')
    for i = 1, #sample, 2 do
      local _, _, time = cmsgpack.unpack_limit(sample[i + 1], 2)
      if time < now - RECEIPT_MS then call('HDEL', key, sample[i]) end
    end
  end
  call('PEXPIRE', key, RECEIPT_MS)
  return reply
end
