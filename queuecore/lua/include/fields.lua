--#include base
-- Reading a job's hash while leaving large values in Redis: copying them into Lua would block it.

local UNBOUNDED = {'data', 'returnvalue', 'stacktrace', 'progress', 'failedReason', 'opts', 'name'}

-- Returns the fields as a flat list, the names and sizes of those left out, and the bytes read.
-- Returns nothing for a key of the wrong type.
local function read_fields(key, max_bytes)
  local omitted, skip, bytes = {}, nil, 0
  for _, name in ipairs(UNBOUNDED) do
    local size = try('HSTRLEN', key, name)
    if type(size) ~= 'number' then return nil end
    if size > max_bytes then
      skip = skip or {}
      skip[name] = true
      omitted[#omitted + 1] = name
      omitted[#omitted + 1] = size
    else
      bytes = bytes + size
    end
  end
  local sizes = call('HMGET', key, 'ext.stepBytes', 'ext.unreadBytes')
  local step_bytes = (tonumber(sizes[1]) or 0) + (tonumber(sizes[2]) or 0)
  local skips_steps = step_bytes > max_bytes
  if skips_steps then
    skip, omitted[#omitted + 1], omitted[#omitted + 2] = skip or {}, 'steps', step_bytes
  else
    bytes = bytes + step_bytes
  end
  if not skip then return call('HGETALL', key), omitted, bytes end
  local fields = {}
  for _, name in ipairs(call('HKEYS', key)) do
    if not (skip[name] or skips_steps and (name:find('^ext%.step%.') or name:find('^ext%.signal%.'))) then
      fields[#fields + 1] = name
      fields[#fields + 1] = call('HGET', key, name)
    end
  end
  return fields, omitted, bytes
end
