--#include base
-- `ext.moving`, the mark of a job that is being moved to another queue: see moving.lua.

local MARK_MS = 7 * 86400000

local function move_mark(id)
  return decode_object(try('HGET', base .. id, 'ext.moving'))
end

-- Whether the job is still where its move has left it. A change to it might then miss the copy.
local function is_held_by_move(id, mark)
  if not mark.name then return false end
  if mark.parked then
    local score = call('ZSCORE', base .. 'delayed', id)
    return score and due_of(score) == tonumber(mark.parked)
  end
  return call('HGET', base .. id, 'finishedOn') == mark.finished_on and now < tonumber(mark.at) + MARK_MS
end
