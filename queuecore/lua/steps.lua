#!lua flags=allow-oom
-- Stores steps of running jobs, each only under its job's lease, and fetches their new signals.
-- It runs on a full Redis too, because the work of these steps has been done.
-- ARGV: sender, call number, then for each write: id, token, the step's field ('' for none), its
--   record, the bytes of all the job's steps, a field that it uses up or '', and the number of the
--   last signal that the worker has ('' if it wants none).
-- Returns {now, answers}. An answer is 1, 'cancelled', 'lost', or {last signal's number, field,
--   record, ...}. Once a budget of bytes is spent it stops, and the client sends the rest again.
--#include receipt

local FIRST_WRITE, WRITE_ARGS = 3, 7

-- Each write can be made twice. The receipt only keeps a late copy from undoing a newer write.
local earlier = earlier_reply()
if earlier and earlier.err then return earlier end

local function use_up(key, field)
  local bytes = call('HSTRLEN', key, field)
  if call('HDEL', key, field) == 1 and field:find('^ext%.signal%.') then
    call('HINCRBY', key, 'ext.unreadSignals', '-1')
    call('HINCRBY', key, 'ext.unreadBytes', text(-bytes))
  end
end

local budget = MAX_BYTES

local function signals_after(key, known)
  local last = tonumber(call('HGET', key, 'ext.lastSignal')) or 0
  local found = {last}
  for number = known + 1, math.min(last, known + MAX_UNPACK) do
    local field = 'ext.signal.' .. text(number)
    local record = call('HGET', key, field)
    if record then found[#found + 1], found[#found + 2], budget = field, record, budget - #record end
  end
  return found
end

local args, answers, count = ARGV, {}, 0
for at = FIRST_WRITE, #args, WRITE_ARGS do
  local id, token, field, record, bytes, used, known = unpack(args, at, at + WRITE_ARGS - 1)
  local key, answer = base .. id, 1
  if try('GET', key .. ':lock') ~= token or try('HEXISTS', key, 'timestamp') ~= 1 then
    answer = type(try('ZSCORE', base .. 'ext:cancelled', id)) == 'string' and 'cancelled' or 'lost'
  else
    if field ~= '' then call('HSET', key, field, record, 'ext.stepBytes', bytes) end
    if used ~= '' then use_up(key, used) end
    if known ~= '' then answer = signals_after(key, tonumber(known)) end
  end
  count = count + 1
  answers[count] = answer
  if budget <= 0 then break end
end
keep_reply({})
return {now, answers}
