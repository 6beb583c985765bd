#!lua flags=no-writes
-- Sorts a slice of the schedulers by health, as far as that takes no knowledge of their schedules.
-- ARGV: the slice's first rank and its length, the ms after which a run is overdue.
-- Returns {how many are on time, paused and overdue, the ids of the rest}.
--#include base

local first, length, overdue_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local listed = call('ZRANGE', base .. 'repeat', text(first), text(first + length - 1), 'WITHSCORES')
local on_time, paused, overdue, rest, runs = 0, 0, 0, {}, {}
for i = 1, #listed / 2 do runs[i] = 'repeat:' .. listed[2 * i - 1] .. ':' .. listed[2 * i] end
local is_delayed = runs[1] and call('ZMSCORE', base .. 'delayed', unpack(runs))

local function is_unclaimed(run)
  local times = try('HMGET', base .. run, 'timestamp', 'processedOn', 'finishedOn')
  return times[1] and not times[2] and not times[3]
end

for i = 1, #runs do
  local id, is_late = listed[2 * i - 1], now - listed[2 * i] > overdue_ms
  -- Nearly all end here. A paused scheduler has no run.
  local fields = (is_late or not is_delayed[i]) and try('HMGET', base .. 'repeat:' .. id, 'ext.paused', 'ic')
  if not fields then
    on_time = on_time + 1
  elseif fields[1] then
    paused = paused + 1
  elseif not (fields[2] and (is_delayed[i] or is_unclaimed(runs[i]))) then
    rest[#rest + 1] = id
  elseif is_late then
    overdue = overdue + 1
  else
    on_time = on_time + 1
  end
end
return {on_time, paused, overdue, rest}
