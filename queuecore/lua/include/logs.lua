--#include base
-- A job's log.

-- Returns the length of the log. With `keep` above 0, only so many of the newest lines stay.
local function append_log(id, lines, keep)
  local key = base .. id .. ':logs'
  local count = call('RPUSH', key, unpack(lines))
  if keep <= 0 or count <= keep then return count end
  call('LTRIM', key, text(-keep), '-1')
  return keep
end
