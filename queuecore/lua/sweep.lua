#!lua flags=allow-oom
-- Deletes the jobs of one state from one slice of it, going in serving order.
-- ARGV: sender, call number, options as JSON:
--   key       the state's key, after the prefix    size      jobs to look at
--   is_list   whether that key is a list, or a sorted set
--   cutoff    spare jobs that are younger          most      jobs to delete
--   kept, anchor   how many jobs earlier slices spared, and the last of them
--   mode      'clean', 'policy', 'drain', or 'obliterate' (spares nothing)
--   dry       delete nothing                       peek      return just the slice's ids
--   chosen    for each id of a peek, whether it may go. The slice ends at any other id,
--             unless `lossy`: an id that is not UTF-8 does not come back as it went.
--   latest    spare jobs that were added, or finished, after this
--   id        of the whole sweep, which spares the parents that it releases itself
-- Returns {ids deleted, jobs looked at, kept, anchor, such parents among those looked at,
--   and for a dry run the latest time among its ids, and those that need a forecast}.
--#include receipt
--#include state
--#include lists
--#include delete

local earlier = earlier_reply()
if earlier then return earlier end

local MAX_SHIFT = 1000
local options = cjson.decode(ARGV[3])
local name, mode = options.key, options.mode
local key = base .. name
-- Obliterate follows its jobs from state to state.
local chosen, limit = options.chosen, mode ~= 'obliterate' and options.latest or nil
local is_list = options.is_list
local is_finished = name == 'completed' or name == 'failed' or name == 'ext:cancelled'

-- Workers may have taken spared jobs since the last slice, so the place is found by its anchor.
local kept, anchor = options.kept, options.anchor
if kept > 0 and not is_list then
  kept = (call('ZRANK', key, anchor) or -1) + 1
elseif kept > 0 and call('LINDEX', key, text(-kept)) ~= anchor then
  local position = call('LPOS', key, anchor, 'RANK', '-1', 'MAXLEN', text(kept + MAX_SHIFT))
  kept = position and call('LLEN', key) - position or 0
end

local ids, length = {}, 0
if is_list then
  length = call('LLEN', key)
  local slice = kept < length and call('LRANGE', key, text(-kept - options.size), text(-kept - 1)) or {}
  for i = #slice, 1, -1 do ids[#ids + 1] = slice[i] end
elseif is_finished then
  local newest = math.min(options.cutoff or math.huge, limit or math.huge)
  local old = call('ZCOUNT', key, '-inf', newest == math.huge and '+inf' or text(newest))
  if old > kept then
    ids = call('ZRANGE', key, text(kept), text(math.min(kept + options.size, old) - 1))
  end
else
  ids = call('ZRANGE', key, text(kept), text(kept + options.size - 1))
end
if options.peek then return ids end

-- Such an entry goes, but the hash now belongs to another job.
local function is_stale(id)
  return name == 'ext:cancelled' and not is_marked_cancelled(base .. id)
end

local released = 0

local function is_spared(id)
  if chosen and not chosen[id] then return not is_stale(id) end
  if is_finished or mode == 'obliterate' then return false end
  if options.id and may_be_parent(id) and try('HGET', base .. id, 'ext.releasedBy') == options.id then
    released = released + 1
    return true
  end
  if scheduler_waiting_on(id) then return true end
  if name == 'active' and call('EXISTS', base .. id .. ':lock') == 1 then return true end
  if limit and (tonumber(try('HGET', base .. id, 'timestamp')) or 0) > limit then return true end
  if not options.cutoff then return false end
  local times = try('HMGET', base .. id, 'finishedOn', 'processedOn', 'timestamp')
  return (tonumber(times[1] or times[2] or times[3]) or 0) > options.cutoff
end

local doomed, leaving, positions, seen = {}, {}, {}, 0
local start = kept
for i, id in ipairs(ids) do
  if #doomed >= options.most or chosen and chosen[id] == nil and not options.lossy then break end
  seen = i
  local spared = is_spared(id)
  if spared or options.dry then kept, anchor = kept + 1, id end
  if not spared then
    leaving[#leaving + 1], positions[#leaving + 1] = id, length - start - i
    if not is_stale(id) then doomed[#doomed + 1] = id end
  end
end

local latest, children = 0, {}
if options.dry and name ~= 'completed' and mode ~= 'obliterate' then
  for _, id in ipairs(doomed) do
    local fields = try('HMGET', base .. id, 'timestamp', 'parentKey')
    latest = math.max(latest, tonumber(fields[1]) or 0)
    -- A parent too, or the forecast would tell the fate of one that goes with its child.
    if fields[2] or may_be_parent(id) and has_needed_children(base .. id) then
      children[#children + 1] = id
    end
  end
end
if options.dry and is_finished and doomed[1] then latest = call('ZSCORE', key, doomed[#doomed]) end
local reply = {doomed, seen, kept, anchor, released, math.min(math.ceil(latest), 2 ^ 53), children}
if options.dry or not leaving[1] then return reply end

if is_list then
  remove_positions(key, positions)
elseif #leaving == seen then
  call('ZREMRANGEBYRANK', key, text(start), text(start + seen - 1))
else
  call_many('ZREM', key, leaving)
end
local q = open_queue(base)
q.sweep = options.id
if name == LINED_WAITING or name == LINED_PRIORITIZED then
  for _, id in ipairs(leaving) do groups_of(q).unline(id) end
end
delete_jobs(q, doomed, mode)
if name == 'active' then
  for _, id in ipairs(doomed) do call('DEL', base .. id .. ':lock') end
  try('SREM', base .. 'stalled', unpack(doomed))
end
if mode == 'clean' then emit(q, 'cleaned', 'count', text(#doomed)) end
close_queues()
return keep_reply(reply)
