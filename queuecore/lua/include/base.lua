-- What every script starts with. KEYS[1] is the queue's key prefix, such as "bull:emails:".

local base = KEYS[1]
local call, try, format = redis.call, redis.pcall, string.format

local MAX_BYTES = 1048576  -- What one call may copy into Lua without blocking Redis.
local MAX_UNPACK = 4000    -- unpack() fails at 8000 items.
-- A score in `delayed` is the due time in ms times this, plus the job's turn in that ms.
local DUE_STEP = 4096

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- tostring() keeps only 14 digits, and Redis formats a Lua number far more slowly than this.
local function text(number)
  return format('%d', number)
end

local now_text = text(now)

local function due_of(score)
  return math.floor(score / DUE_STEP)
end

-- When the first delayed job is due, or nil.
local function next_due(prefix)
  local score = call('ZRANGE', prefix .. 'delayed', '0', '0', 'WITHSCORES')[2]
  return score and due_of(score)
end

-- A command with any number of items after its key.
local function call_many(name, key, items)
  local count = #items
  for first = 1, count, MAX_UNPACK do
    call(name, key, unpack(items, first, math.min(first + MAX_UNPACK - 1, count)))
  end
end

-- The same for a command whose items are all keys.
local function call_keys(name, keys)
  local count = #keys
  for first = 1, count, MAX_UNPACK do
    call(name, unpack(keys, first, math.min(first + MAX_UNPACK - 1, count)))
  end
end

-- A small JSON object that another client may have written. Never a payload.
local function decode_object(json)
  local readable, value = pcall(cjson.decode, json)
  return readable and type(value) == 'table' and value or {}
end
