--#include hold
-- Puts right what a hold or a pause can leave behind on a queue that BullMQ shares.

-- Returns the ms until there is more to do, or nil. A hold within `margin` ms of its end has ended.
local function tidy(q, margin)
  -- The resume of BullMQ's Python client 3 takes only 7,000 jobs out of the paused list.
  if not q.paused and has_paused_list(base) then
    q.wake = true
    if not resume_ready() then return 0 end
  end
  if call('HEXISTS', base .. 'meta', 'ext.hold') == 0 and not q.has_placeholder then return nil end
  local rest = held_for()
  if rest and rest > margin then return rest - margin end
  clear_hold(q)
  return nil
end
