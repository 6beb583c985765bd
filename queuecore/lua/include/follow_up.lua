--#include place
-- The job that follows one with the option `followUp`: see model/follow_up.py.

-- For a job that has failed or expired. `opts` is its stored JSON, or false.
local function follow_up(q, id, opts, reason)
  if not (opts and opts:find('"followUp":true', 1, true) and decode_object(opts).followUp) then return end
  local SUFFIX = ':follow-up'
  local KEPT = {name = true, data = true, opts = true, priority = true, ['ext.formerSecrets'] = true}
  local key = q.base .. id
  local name, priority = unpack(call('HMGET', key, 'name', 'priority'))
  if call('HDEL', key, 'ext.followedUp') == 1 or not name or name:sub(-#SUFFIX) == SUFFIX then return end

  -- A copy, since the data may be too large for Lua, and the job may be deleted as it fails.
  local new_id
  repeat new_id = text(call('INCR', q.base .. 'id')) until call('COPY', key, q.base .. new_id) == 1
  local new_key, dropped = q.base .. new_id, {}
  for _, field in ipairs(call('HKEYS', new_key)) do
    if not KEPT[field] then dropped[#dropped + 1] = field end
  end
  call_many('HDEL', new_key, dropped)
  name = name .. SUFFIX
  call('HSET', new_key, 'name', name, 'timestamp', now_text, 'delay', '0', 'ext.readyOn', now_text,
    'ext.follows', reason)
  if q.groups then q.groups.expect(new_id, q.groups.named_in(opts)) end
  place_new(q, new_id, name, nil, tonumber(priority) or 0)
end
