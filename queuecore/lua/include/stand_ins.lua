--#include base
-- An id that was given out before its job reached Redis, where another job then stood for it.

local STAND_IN_MS, STAND_IN_SAMPLE = 7 * 86400000, '4'

local function note_stand_in(q, id, owner)
  local key = q.base .. 'ext:stand-ins'
  -- Each new entry clears out a few that are old or lead nowhere, so the hash follows the jobs.
  local sample = call('HRANDFIELD', key, STAND_IN_SAMPLE, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local time, other = sample[i + 1]:match('^(%d+) (.*)')
    if tonumber(time) < now - STAND_IN_MS or call('EXISTS', q.base .. other) == 0 then
      call('HDEL', key, sample[i])
    end
  end
  call('HSET', key, id, now_text .. ' ' .. owner)
  call('PEXPIRE', key, text(STAND_IN_MS))
end
