#!lua
-- Keeps a signal on its job, and wakes the job if it waits for that name.
-- ARGV: sender, call number, id, name, the name as JSON, data, the field of an idempotency key or '',
--   and the most signals and bytes that a job may have unread.
-- Returns {'kept'}, or {'missing'}, {'finished'}, {'moving'} or {'full'} having changed nothing.
--#include receipt
--#include suspend
--#include move_mark

local id, name, quoted_name, data, once = unpack(ARGV, 3, 7)
local max_count, max_bytes = tonumber(ARGV[8]), tonumber(ARGV[9])
local key = base .. id

local earlier = earlier_reply()
if earlier then return earlier end

local fields = try('HMGET', key, 'timestamp', 'finishedOn', 'ext.unreadSignals', 'ext.unreadBytes')
if not fields[1] then return {'missing'} end
if once ~= '' and call('HEXISTS', key, once) == 1 then return keep_reply({'kept'}) end
if fields[2] then return {'finished'} end
if is_held_by_move(id, move_mark(id)) then return {'moving'} end

local record = '{"name":' .. quoted_name .. ',"sent":' .. now_text .. '}\n' .. data
local count, bytes = (tonumber(fields[3]) or 0) + 1, (tonumber(fields[4]) or 0) + #record
if count > max_count or bytes > max_bytes then return {'full'} end

local number = text(call('HINCRBY', key, 'ext.lastSignal', '1'))
call('HSET', key, 'ext.signal.' .. number, record, 'ext.unreadSignals', text(count), 'ext.unreadBytes', text(bytes))
if once ~= '' then call('HSET', key, once, number) end

local wait = open_wait(key)
for _, awaited in ipairs(wait and type(wait.signals) == 'table' and wait.signals or {}) do
  if awaited == name then resume(open_queue(base), id) end
end
close_queues()
return keep_reply({'kept'})
