--#include base
-- Reading a job's hash while leaving large values in Redis: copying them into Lua would block it.

local UNBOUNDED = {'data', 'returnvalue', 'stacktrace', 'progress', 'failedReason', 'opts', 'name'}

-- Returns the fields as a flat list, the names and sizes of those left out, and the bytes read.
-- Returns nothing for a key of the wrong type.
local function read_fields(key, most_bytes)
  local omitted, skip, bytes = {}, nil, 0
  for _, name in ipairs(UNBOUNDED) do
    local size = try('HSTRLEN', key, name)
    if type(size) ~= 'number' then return nil end
    if size > most_bytes then
      skip = skip or {}
      skip[name] = true
      omitted[#omitted + 1] = name
      omitted[#omitted + 1] = size
    else
      bytes = bytes + size
    end
  end
  if not skip then return call('HGETALL', key), omitted, bytes end
  local fields = {}
  for _, name in ipairs(call('HKEYS', key)) do
    if not skip[name] then
      fields[#fields + 1] = name
      fields[#fields + 1] = call('HGET', key, name)
    end
  end
  return fields, omitted, bytes
end
