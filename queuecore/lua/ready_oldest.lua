#!lua flags=allow-oom
-- Makes one slice of the oldest failed, completed or delayed jobs ready: retry all, promote all.
-- ARGV: sender, call number, the state, the highest score to take, count, how many jobs earlier
--   slices had to leave. Returns {the ids moved, how many were left, how many it looked for}.
--#include receipt
--#include actions
--#include move_mark

local MAX_GROUPED_JOBS = 200
local state, highest, count, skipped = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local earlier = earlier_reply()
if earlier then return earlier end

local q, moved = open_queue(base), {}
if q.groups then count = text(math.min(count, MAX_GROUPED_JOBS)) end
local ids = call('ZRANGEBYSCORE', base .. state, '-inf', highest, 'LIMIT', skipped, count)
local leaving = {}
for i = 1, #ids do
  local id = ids[i]
  local key = base .. id
  local fields = try('HMGET', key, 'priority', 'parentKey', 'deid', 'ext.moving')
  -- Ids without a job leave too, or the next slice would pick them again.
  if not (fields[1] or try('HEXISTS', key, 'timestamp') == 1) then
    leaving[#leaving + 1] = id
  elseif not is_locked_by_move(id, fields[4])
    and (state == 'delayed' or not reserve_revival(id, state, fields[3])) then
    if state == 'delayed' then call('HSET', key, 'delay', '0', 'ext.readyOn', now_text) end
    if state == 'delayed' or not revive(q, id, state, fields[2]) then
      push_ready(q, id, fields[1] == '0' and 0 or tonumber(fields[1]) or 0)
      emit(q, 'waiting', 'jobId', id, 'prev', state)
    end
    leaving[#leaving + 1], moved[#moved + 1] = id, id
  end
end
if ids[1] and #leaving == #ids then
  call('ZREMRANGEBYRANK', base .. state, skipped, text(skipped + #ids - 1))
else
  call_many('ZREM', base .. state, leaving)
end
-- One time for all of them, in place of a write to each job: see ready_since in status.lua.
if moved[1] and state ~= 'delayed' then call('HSET', base .. 'meta', 'ext.retriedOn', now_text) end
close_queues()
return keep_reply({moved, #ids - #leaving, tonumber(count)})
