--#include queue
-- Moving a queue's waiting jobs between `wait` and BullMQ 5's `paused` list.

-- Gathers both lists under one of their names, with the jobs of `paused` first.
-- Returns false if it has moved only a slice, and must be called again.
local function gather(name)
  local wait, paused = base .. 'wait', base .. 'paused'
  local in_wait, in_paused = call('LLEN', wait), call('LLEN', paused)
  if in_wait > 0 and in_paused > 0 then
    if in_wait < in_paused then
      call_many('LPUSH', paused, call('RPOP', wait, '4000'))
    else
      call_many('RPUSH', wait, call('LPOP', paused, '4000'))
    end
    if call('EXISTS', wait, paused) == 2 then return false end
  end
  local other = name == 'wait' and paused or wait
  if call('EXISTS', other) == 1 then call('RENAME', other, base .. name) end
  return true
end

