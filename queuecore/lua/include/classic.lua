-- Classic Bull (3 and 4) has BullMQ's key names with other meanings, so its queues are never changed.

-- Whatever adds a BullMQ job also writes `opts.maxLenEvents` and an event. Bull writes neither.
local function is_classic(prefix)
  return redis.pcall('HEXISTS', prefix .. 'meta', 'opts.maxLenEvents') == 0
    and redis.call('EXISTS', prefix .. 'id', prefix .. 'meta-paused') > 0
    and redis.call('EXISTS', prefix .. 'events', prefix .. 'marker', prefix .. 'ext:receipts') == 0
end

local function classic_refusal(prefix)
  return is_classic(prefix) and {err = 'CLASSIC ' .. prefix:match('([^:]*):$')}
end
