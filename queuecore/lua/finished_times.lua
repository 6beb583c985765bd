#!lua flags=no-writes
-- Wait and run times of finished jobs, picked evenly from each of some spans of time.
-- ARGV: most jobs per span, then per span the state, its start and its end, in ms.
-- Returns {waits, runs, jobs picked} per span.
--#include base

local FIRST_SPAN, SPAN_ARGS, MAX_OPTS_BYTES = 2, 3, 2000

-- Only a first attempt has a wait: when a retry became ready is not recorded.
local function ready_time(key, created, moved)
  if tonumber(moved) then return tonumber(moved) end
  local opts = call('HSTRLEN', key, 'opts') < MAX_OPTS_BYTES and call('HGET', key, 'opts')
  local delay = opts and decode_object(opts).delay
  return tonumber(created) and created + (tonumber(delay) or 0)
end

local most, spans = tonumber(ARGV[1]), {}
for at = FIRST_SPAN, #ARGV, SPAN_ARGS do
  local state, from, to = unpack(ARGV, at, at + SPAN_ARGS - 1)
  local set = base .. state
  local first = call('ZCOUNT', set, '-inf', '(' .. from)
  local count = call('ZCOUNT', set, from, '(' .. to)
  local picked, waits, runs = math.min(count, most), {}, {}
  for i = 1, picked do
    local rank = text(first + math.floor((i - 0.5) * count / picked))
    local key = base .. call('ZRANGE', set, rank, rank)[1]
    local job = try('HMGET', key, 'processedOn', 'finishedOn', 'ats', 'timestamp', 'ext.readyOn')
    local started, finished = tonumber(job[1]), tonumber(job[2])
    if started and finished then
      runs[#runs + 1] = math.max(finished - started, 0)
      local ready = (tonumber(job[3]) or 1) <= 1 and ready_time(key, job[4], job[5])
      if ready then waits[#waits + 1] = math.max(started - ready, 0) end
    end
  end
  spans[#spans + 1] = {waits, runs, picked}
end
return spans
