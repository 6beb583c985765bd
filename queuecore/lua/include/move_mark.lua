--#include base
-- `ext.moving`, the mark of a job that is being moved to another queue: see moving.lua.

local MARK_MS, LOCK_MS = 7 * 86400000, 3600000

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

-- Whether operators must leave the job alone, since the destination may have its copy already.
-- The lock runs out, or the jobs of a move whose destination is gone could never run again.
-- `stored` is the job's `ext.moving`, if it has one.
local function is_locked_by_move(id, stored)
  if not stored then return false end
  local mark = decode_object(stored)
  return now < (tonumber(mark.at) or 0) + LOCK_MS and is_held_by_move(id, mark)
end
