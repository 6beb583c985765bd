#!lua flags=no-writes
-- How many jobs of the finished sets fall into each span of time.
-- ARGV: the edges of the spans, in ms. A span includes its start.
-- Returns {1 if the queue still has every job it was given, completed, failed},
--   each of the two as {oldest finish or 0, newest finish or 0, a count per span}.
--#include ready

local edges = ARGV

local function number(reply)
  return type(reply) ~= 'table' and tonumber(reply) or 0
end

local function summary(key)
  local size = number(try('ZCARD', key))
  local function score(rank)
    return size > 0 and math.floor(call('ZRANGE', key, rank, rank, 'WITHSCORES')[2]) or 0
  end
  local counts = {}
  for i = 1, #edges - 1 do
    counts[i] = size > 0 and call('ZCOUNT', key, edges[i], '(' .. edges[i + 1]) or 0
  end
  return {score('0'), score('-1'), counts}
end

local function size_of(command, name)
  return number(try(command, base .. name))
end

local waiting, prioritized = count_ready(size_of)
local held = waiting + prioritized + size_of('LLEN', 'active')
for _, name in ipairs({'delayed', 'waiting-children', 'completed', 'failed', 'ext:cancelled'}) do
  held = held + size_of('ZCARD', name)
end
local intact = held >= number(try('GET', base .. 'id'))
return {intact and 1 or 0, summary(base .. 'completed'), summary(base .. 'failed')}
