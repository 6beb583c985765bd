#!lua flags=no-writes
-- A slice of the active jobs, newest claim first, with the time left on each lease.
-- ARGV: start, count, then any fields to read of each job.
-- Returns {now, rows}. A row is {id, ms left (negative if expired), those fields}.
--#include base

local start, count, names = ARGV[1], ARGV[2], {unpack(ARGV, 3)}

local rows = {}
for i, id in ipairs(call('LRANGE', base .. 'active', start, text(start + count - 1))) do
  local left = call('PTTL', base .. id .. ':lock')
  local fields = names[1] and try('HMGET', base .. id, unpack(names))
  rows[i] = {id, left == -1 and 0 or left, fields and not fields.err and fields or {}}
end
return {now, rows}
