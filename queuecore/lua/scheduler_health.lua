#!lua flags=no-writes
-- Sorts a slice of the schedulers by health, as far as that takes no knowledge of their schedules.
-- ARGV: the slice's first rank and its length, the ms after which a run is overdue.
-- Returns {how many are on time, paused and overdue, the ids of the rest}.
--#include base

local first, length, overdue_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local listed = call('ZRANGE', base .. 'repeat', text(first), text(first + length - 1), 'WITHSCORES')
local on_time, paused, overdue, rest = 0, 0, 0, {}

local function is_pending(run)
  if call('ZSCORE', base .. 'delayed', run) then return true end
  local times = try('HMGET', base .. run, 'timestamp', 'processedOn', 'finishedOn')
  return times[1] and not times[2] and not times[3]
end

for i = 1, #listed, 2 do
  local id, due = listed[i], tonumber(listed[i + 1])
  local fields = try('HMGET', base .. 'repeat:' .. id, 'ext.paused', 'ic')
  if fields[1] then
    paused = paused + 1
  elseif not (fields[2] and is_pending('repeat:' .. id .. ':' .. text(due))) then
    rest[#rest + 1] = id
  elseif now - due > overdue_ms then
    overdue = overdue + 1
  else
    on_time = on_time + 1
  end
end
return {on_time, paused, overdue, rest}
