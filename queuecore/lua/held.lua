#!lua flags=no-writes
-- Finds one worker's leases in a slice of the active jobs.
-- ARGV: how its tokens start, first position, count.
-- Returns {1 if more follow, a flat list of ids and tokens}.
--#include base

local prefix, first, count = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local ids, found = call('LRANGE', base .. 'active', text(first), text(first + count - 1)), {}
for _, id in ipairs(ids) do
  local token = try('GET', base .. id .. ':lock')
  if type(token) == 'string' and token:sub(1, #prefix) == prefix then
    found[#found + 1], found[#found + 2] = id, token
  end
end
return {#ids == count and 1 or 0, found}
