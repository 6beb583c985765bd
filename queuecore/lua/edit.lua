#!lua
-- Replaces a job's data, unless it has changed since the editor read it.
-- ARGV: sender, call number, id, the data, what the editor saw as JSON, then further fields.
--   Empty data is too large for Lua. It was written to `ext:staged-edit` in this transaction.
--   What the editor saw is {} or {created, edits}, with the size and digest if known.
-- Returns {'saved'}, {'missing'}, {'moving'} or {'conflict'}.
--#include receipt
--#include move_mark

local key, data, seen = base .. ARGV[3], ARGV[4], cjson.decode(ARGV[5])
local FIRST_FIELD = 6
local staged = base .. 'ext:staged-edit'

local function refusal()
  local fields = try('HMGET', key, 'timestamp', 'ext.edits')
  if not fields[1] then return {'missing'} end
  if is_held_by_move(ARGV[3], move_mark(ARGV[3])) then return {'moving'} end
  if not seen.created then return nil end
  local is_same = fields[1] == seen.created and (fields[2] or '') == seen.edits
    and (not seen.size or call('HSTRLEN', key, 'data') == seen.size)
    and (not seen.digest or redis.sha1hex(call('HGET', key, 'data') or '') == seen.digest)
  return not is_same and {'conflict'} or nil
end

local answered = earlier_reply() or refusal()
if answered then
  if data == '' then call('UNLINK', staged) end
  return answered
end

if data == '' then
  for _, name in ipairs(call('HKEYS', key)) do
    if name ~= 'data' then call('HSET', staged, name, call('HGET', key, name)) end
  end
  call('RENAME', staged, key)
else
  call('HSET', key, 'data', data)
end
local edits = tonumber(call('HGET', key, 'ext.edits')) or 0
call('HSET', key, 'ext.edits', text(edits + 1), unpack(ARGV, FIRST_FIELD))
return keep_reply({'saved'})
