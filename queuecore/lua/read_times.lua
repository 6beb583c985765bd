#!lua flags=no-writes
-- One time of each of some jobs. ARGV: the field, and the ids as JSON, of which there is one at least.
-- Returns the values as JSON, which is much cheaper to send, with '' where a job has none.
--#include base

local field, times = ARGV[1], {}
for i, id in ipairs(cjson.decode(ARGV[2])) do
  local time = try('HGET', base .. id, field)
  times[i] = type(time) == 'string' and time or ''
end
return cjson.encode(times)
