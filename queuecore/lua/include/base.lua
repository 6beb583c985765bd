-- What every script starts with. KEYS[1] is the queue's key prefix, such as "bull:emails:".

local base = KEYS[1]
local call, try, format = redis.call, redis.pcall, string.format

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- tostring() keeps only 14 digits, and Redis formats a Lua number far more slowly than this.
local function text(number)
  return format('%d', number)
end

local now_text = text(now)

-- A command with any number of items after its key. unpack() fails at 8000 items.
local function call_many(name, key, items)
  local count = #items
  for first = 1, count, 4000 do
    call(name, key, unpack(items, first, math.min(first + 3999, count)))
  end
end

-- The same for a command whose items are all keys.
local function call_keys(name, keys)
  local count = #keys
  for first = 1, count, 4000 do
    call(name, unpack(keys, first, math.min(first + 3999, count)))
  end
end

-- A small JSON object that another client may have written. Never a payload.
local function decode_object(json)
  local readable, value = pcall(cjson.decode, json)
  return readable and type(value) == 'table' and value or {}
end
