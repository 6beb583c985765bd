#!lua flags=allow-oom
-- Changes a scheduler and its pending run in one step. The client computes due times from what
-- it read, so nothing happens if the scheduler has moved on or changed since.
-- ARGV: sender, call number, scheduler id, order as JSON, the run's name, data and opts,
--   then fields of the scheduler to set. The order:
--   seen        the due time that the client read, or ''     stamp        of the hash that it read
--   prefix      of its runs' ids                             declared     list it as declared in code
--   withdraw    delete the newest run if it has not started
--   unset       fields to delete                             remove       delete the scheduler
--   due         the next run's time                          plan         its priority
--   lag         how long after `due` that run is to start
--   idle        list the scheduler at `due` without a run    advance      count one more run
-- Returns {word}: 'done', 'moved', 'taken' (a job for that time exists), or a priority refusal.
--#include receipt
--#include state
--#include priority
--#include delete
--#include stamp

local earlier = earlier_reply()
if earlier then return earlier end

local id, order = ARGV[3], cjson.decode(ARGV[4])
local name, data, opts, fields = ARGV[5], ARGV[6], ARGV[7], {unpack(ARGV, 8)}
local index, key = base .. 'repeat', base .. 'repeat:' .. id
local q = open_queue(base)

local newest = call('ZSCORE', index, id)
newest = newest and text(newest) or ''
if newest ~= order.seen or newest ~= '' and select(2, stamped_fields(key)) ~= order.stamp then
  return {'moved'}
end
local refusal = order.plan and not order.advance and priority_refusal(q, order.plan)
if refusal then return {refusal} end

local old = order.prefix .. ':' .. newest
local old_state = order.withdraw and newest ~= '' and state_of(old, 'delayed')
local withdrawn = old_state == 'delayed' or old_state == 'prioritized' or old_state == 'waiting'
local run = order.due and not order.idle and order.prefix .. ':' .. text(order.due)
if run and not (withdrawn and run == old) and call('EXISTS', base .. run) == 1 then return {'taken'} end

-- A run that is ready and keeps its time also keeps its place in the line.
local group = run and order.plan.group or false
local in_place = withdrawn and run == old and old_state ~= 'delayed'
  and group == (q.groups and q.groups.name_of(old) or false)
if withdrawn and not in_place then
  if old_state == 'delayed' then call('ZREM', base .. 'delayed', old) else remove_ready(q, old) end
  delete_jobs(q, {old}, 'replace')
  if not run then emit_removed(q, old, old_state) end
end

if order.remove then
  call('ZREM', index, id)
  call('SREM', base .. 'ext:declared', id)
  call('DEL', key)
else
  ensure_queue(q)
  -- Not what an earlier scheduler of this id left, when BullMQ removed only its listing.
  if newest == '' then call('DEL', key) end
  if order.declared then call('SADD', base .. 'ext:declared', id) end
  if order.unset then call('HDEL', key, unpack(order.unset)) end
  if fields[1] then call('HSET', key, unpack(fields)) end
  if order.due then call('ZADD', index, text(order.due), id) end
  if order.advance and call('HEXISTS', key, 'ic') == 1 then call('HINCRBY', key, 'ic', '1') end
end

if in_place then
  call('HSET', base .. run, 'name', name, 'data', data, 'opts', opts)
elseif run then
  note_named_priority(q, order.plan)
  local priority, starts = choose_priority(q, order.plan), order.due + order.lag
  call('INCR', base .. 'id')
  call('ZREM', base .. 'ext:cancelled', run)
  call('HSET', base .. run, 'name', name, 'data', data, 'opts', opts, 'timestamp', now_text,
    'delay', text(math.max(starts - now, 0)), 'priority', text(priority), 'rjk', id)
  if group then groups_of(q).use() end
  place_new(q, run, name, starts > now and starts, priority, order.plan.lifo)
end
close_queues()
return keep_reply({'done'})
