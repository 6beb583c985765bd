#!lua
-- The destination's side of a move: see ops/manage/moving.py.
-- ARGV: the move's field in `ext:batches`, 'check' or 'take', and the jobs as JSON. Each has
--   id, keeps_id, is_finished, dedup_id, band, group and, to be taken, `staged`: the key of its copy.
-- Returns for each job {its id here} or {false, why not}: 'closed', 'id_taken', 'duplicate',
--   'full' or 'staging_expired'. A job that has arrived before is not taken again.
--#include actions
--#include room
--#include moving

local RECORD_SECONDS = '604800'
local field, is_check, jobs = ARGV[1], ARGV[2] == 'check', cjson.decode(ARGV[3])
local q, records = open_queue(base), base .. 'ext:batches'
check_pushable()

local record, arrived, news = call('HGET', records, field) or '', {}, {}
for line in record:gmatch('\n([^\n]+)') do
  for id, new_id in pairs(cjson.decode(line)) do arrived[id] = new_id end
end

local function refusal(job)
  if record == 'closed' then return 'closed' end
  if job.staged and call('EXISTS', job.staged) == 0 then return 'staging_expired' end
  if job.keeps_id and call('EXISTS', base .. job.id) == 1 then return 'id_taken' end
  if job.is_finished then return nil end
  -- A key with a TTL only throttles adds.
  local dedup_key = job.dedup_id and base .. 'de:' .. job.dedup_id
  if dedup_key and call('PTTL', dedup_key) == -1 and deduplication_owner(q, dedup_key) then
    return 'duplicate'
  end
  return is_bounded(q) and take_room(q, {group = job.group}, 1) and 'full'
end

local function free_id()
  local id
  repeat id = text(call('INCR', base .. 'id')) until call('EXISTS', base .. id) == 0
  return id
end

local function take(job)
  local id = job.keeps_id and job.id or free_id()
  local key = base .. id
  call('UNLINK', key .. ':logs')
  for staged, kept in pairs({[job.staged] = key, [job.staged .. '-logs'] = key .. ':logs'}) do
    if call('EXISTS', staged) == 1 then
      call('RENAME', staged, kept)
      call('PERSIST', kept)
    end
  end
  local mark, fields = unmark(key), call('HMGET', key, 'name', 'priority')
  local own = tonumber(fields[2]) or 0
  local priority = choose_priority(q, {priority = own > 0 and own, band = job.band})
  local due = mark.state == 'delayed' and due_of(mark.score)
  call('HSET', key, 'priority', text(priority))
  call('ZREM', state_key(base, 'cancelled'), id)
  if job.group then groups_of(q).use() end
  if job.is_finished then
    call('ZADD', state_key(base, mark.state), mark.score, id)
  else
    call('HSET', key, 'delay', text(due and math.max(due - now, 0) or 0), 'ext.readyOn', now_text)
    if job.dedup_id then retake_deduplication(id, job.dedup_id) end
    if q.groups then q.groups.expect(id, job.group, not job.keeps_id, nil, mark.place) end
    place_new(q, id, fields[1] or '', due, priority, false)
  end
  return id
end

local replies = {}
for i, job in ipairs(jobs) do
  local id = arrived[job.id]
  local word = not id and refusal(job)
  if not (id or word or is_check) then
    ensure_queue(q)
    id = take(job)
    news[job.id] = id
  end
  replies[i] = word and {false, word} or {id or job.id}
end
if next(news) then call('HSET', records, field, record .. '\n' .. cjson.encode(news)) end
-- Also the write that a resent call needs, for WAIT to cover the first one.
if not is_check then call('EXPIRE', records, RECORD_SECONDS) end
close_queues()
return replies
