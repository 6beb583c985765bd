#!lua flags=no-writes
-- A slice of the active jobs, newest claim first, with the time left on each lease.
-- ARGV: start, count. Returns {now, flat list of id and ms left (negative if expired)}.
--#include base

local found = {}
for i, id in ipairs(call('LRANGE', base .. 'active', ARGV[1], text(ARGV[1] + ARGV[2] - 1))) do
  local left = call('PTTL', base .. id .. ':lock')
  found[2 * i - 1], found[2 * i] = id, left == -1 and 0 or left
end
return {now, found}
