--#include listeners
-- A worker says that it has an `on_end`.

local ADOPTED_MS, MAX_ADOPTED = 86400000, '2000'

-- The first listener also hears of the last day's endings that needed no worker.
local function adopt_endings(q)
  for state, set in pairs({cancelled = 'ext:cancelled', failed = 'failed'}) do
    local ids = try('ZRANGE', base .. set, '+inf', text(now - ADOPTED_MS), 'BYSCORE', 'REV',
      'LIMIT', '0', MAX_ADOPTED)
    for i = #ids, 1, -1 do
      local fields = try('HMGET', base .. ids[i], 'finishedOn', 'processedOn')
      if fields[1] and (state == 'cancelled' or not fields[2]) then note_ending(q, ids[i], state) end
    end
  end
end

-- `wanted` is 'all', or 'unsuccessful' for all but the completed.
local function listen(q, wanted)
  local for_all, for_any = last_listeners(q)
  if for_any <= now - ENDINGS_MS then adopt_endings(q) end
  q.listeners = format('%d %d', wanted == 'all' and now or for_all, now)
  call('HSET', base .. 'meta', 'ext.listeners', q.listeners)
end
