#!lua flags=no-writes
-- Reads schedulers until a budget of bytes is spent.
-- ARGV: for each, its id, and the likely prefix of its runs' ids if BullMQ 5.7 made it, else ''.
-- Returns {now, rows}. A row is empty if there is no such scheduler, and otherwise
--   {the newest run's due time, the scheduler's fields, their stamp, that run's id, state, fields}.
--#include state
--#include stamp

local MAX_SEARCHED = 1000

-- BullMQ 5.7 keeps no hash, and names runs by a digest or by a key that only they hold.
local function find_unnamed_run(id, due, likely)
  local tail = ':' .. due
  if call('EXISTS', base .. likely .. tail) == 1 then return likely .. tail end
  local earliest = tonumber(due) * DUE_STEP
  for _, ids in ipairs({
    call('ZRANGEBYSCORE', base .. 'delayed', text(earliest), '+inf', 'LIMIT', 0, MAX_SEARCHED),
    call('LRANGE', base .. 'active', 0, MAX_SEARCHED),
    newest_waiting(MAX_SEARCHED),
  }) do
    for _, run in ipairs(ids) do
      if run:sub(-#tail) == tail and try('HGET', base .. run, 'rjk') == id then return run end
    end
  end
  return likely .. tail
end

local function read(id, likely)
  local score = call('ZSCORE', base .. 'repeat', id)
  if not score then return {}, 0 end
  local fields, stamp = stamped_fields(base .. 'repeat:' .. id)
  local due, named, size = text(score), {}, 0
  for i = 1, #fields, 2 do named[fields[i]], size = fields[i + 1], size + #fields[i + 1] end

  local run = (named['ext.runPrefix'] or 'repeat:' .. id) .. ':' .. due
  if likely ~= '' and not named.name then run = find_unnamed_run(id, due, likely) end
  local run_fields = {}
  for _, name in ipairs(named.ic and {'opts'} or {'opts', 'name', 'data'}) do
    local value = try('HGET', base .. run, name)
    if type(value) == 'string' then
      run_fields[#run_fields + 1], run_fields[#run_fields + 2], size = name, value, size + #value
    end
  end
  return {due, fields, stamp, run, (state_of(run, 'delayed')), run_fields}, size
end

local rows, budget = {}, MAX_BYTES
for i = 1, #ARGV, 2 do
  local id, likely = ARGV[i], ARGV[i + 1]
  local row, size = read(id, likely)
  rows[#rows + 1], budget = row, budget - size
  if budget <= 0 then break end
end
return {now, rows}
