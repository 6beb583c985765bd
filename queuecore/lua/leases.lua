#!lua flags=no-writes
-- A slice of the active jobs, newest claim first, with the time left on each lease.
-- ARGV: start, count, then any fields to read of each job.
-- Returns {now, rows}. A row is {id, ms left (negative if expired), those fields}.
--#include base

local rows = {}
for i, id in ipairs(call('LRANGE', base .. 'active', ARGV[1], text(ARGV[1] + ARGV[2] - 1))) do
  local left = call('PTTL', base .. id .. ':lock')
  local fields = ARGV[3] and try('HMGET', base .. id, unpack(ARGV, 3))
  rows[i] = {id, left == -1 and 0 or left, fields and not fields.err and fields or {}}
end
return {now, rows}
