#!lua flags=no-writes
-- Reads the shape of a flow and finds its failed jobs, until a budget of work is spent.
-- ARGV: how many children of each kind to name, then either a job's key, to begin at the top of its
--   flow, or '' and the pairs of a job key and a cursor that the last call left.
-- Returns {the job's key and its ancestors', rows, pairs left}. A row is one pass over a parent: its
--   key and cursor, the counts of its pending, completed, ignored and failed children, how many of the pending
--   have failed or were cancelled, and the keys of some that will not complete, some pending, some
--   completed, and all that wait for children themselves.
--#include child_effect

local MAX_DEPTH, SCAN_COUNT, MAX_LISTED, PARENT_COST = 200, '1000', 20000, 12
local most, start, FIRST_PAIR = tonumber(ARGV[1]), ARGV[2], 3
local budget = 6000  -- Roughly, in children looked at.

local todo, met = {}, {}
local function visit(key, cursor)
  if met[key] then return end
  met[key], todo[#todo + 1], todo[#todo + 2] = true, key, cursor or '0'
end

local line, above = {}, start ~= '' and start
while type(above) == 'string' and not met[above] and #line < MAX_DEPTH do
  line[#line + 1] = above
  visit(above)
  above = try('HGET', above, 'parentKey')
end
for at = FIRST_PAIR, #ARGV, 2 do visit(ARGV[at], ARGV[at + 1]) end

local function size(command, key)
  return tonumber(try(command, key)) or 0
end

local function name_some(named, keys, limit)
  for i = 1, math.min(#keys, limit - #named) do
    named[#named + 1] = keys[i]
    visit(keys[i])
  end
end

-- Not by a scan, which would read the results too.
local function hash_keys(key, count)
  if count == 0 then return {} end
  budget = budget - math.min(count, MAX_LISTED) / 8
  return count <= MAX_LISTED and call('HKEYS', key) or call('HRANDFIELD', key, text(most))
end

-- Of some pending children: those that have ended, and the rest. Parents are added to `waiting`.
local function sort_pending(keys, waiting)
  local by_queue, ended, others, own = {}, {}, {}, base:match('^(.*:)[^:]*:$')
  for _, key in ipairs(keys) do
    local colon = key:sub(1, #own) == own and key:find(':', #own + 1, true)
    if colon and key:sub(-7) ~= ':adding' then
      local ids = by_queue[key:sub(1, colon)] or {}
      by_queue[key:sub(1, colon)], ids[#ids + 1] = ids, key:sub(colon + 1)
    end
  end
  for prefix, ids in pairs(by_queue) do
    local failed = try('ZMSCORE', prefix .. 'failed', unpack(ids))
    local cancelled = try('ZMSCORE', prefix .. 'ext:cancelled', unpack(ids))
    local parents = try('ZMSCORE', prefix .. 'waiting-children', unpack(ids))
    for i, id in ipairs(ids) do
      local list = (failed[i] or cancelled[i]) and ended or others
      list[#list + 1] = prefix .. id
      if parents[i] then waiting[#waiting + 1] = prefix .. id end
    end
  end
  return ended, others
end

local function read_parent(key, cursor)
  local pending = size('SCARD', key .. ':dependencies')
  local completed, ignored = size('HLEN', key .. ':processed'), size('HLEN', key .. ':failed')
  local failed = size('ZCARD', key .. ':unsuccessful')
  local troubled, running, done, waiting, stuck, next_cursor = {}, {}, {}, {}, 0, '0'
  if pending > 0 then
    local page = call('SSCAN', key .. ':dependencies', cursor, 'COUNT', SCAN_COUNT)
    local ended, others = sort_pending(page[2], waiting)
    budget, stuck, next_cursor = budget - #page[2], #ended, page[1]
    pending = pending - call('SISMEMBER', key .. ':dependencies', key .. ':adding')
    name_some(troubled, ended, most)
    if cursor == '0' then name_some(running, others, most) end
    for _, parent in ipairs(waiting) do visit(parent) end
  end
  if cursor == '0' then
    if failed > 0 then name_some(troubled, call('ZRANGE', key .. ':unsuccessful', '0', text(most - 1)), 2 * most) end
    name_some(troubled, hash_keys(key .. ':failed', ignored), 2 * most)
    name_some(done, hash_keys(key .. ':processed', completed), most)
  end
  return {key, cursor, pending, completed, ignored, failed, stuck, troubled, running, done, waiting}, next_cursor
end

local rows, at = {}, 1
while todo[at] and budget > 0 do
  local key, cursor = todo[at], '0'
  budget = budget - 2
  if call('EXISTS', key .. ':dependencies', key .. ':processed', key .. ':failed', key .. ':unsuccessful') > 0 then
    budget = budget - PARENT_COST
    rows[#rows + 1], cursor = read_parent(key, todo[at + 1])
  end
  if cursor == '0' then at = at + 2 else todo[at + 1] = cursor end
end
local left = {}
for i = at, math.min(#todo, at + MAX_LISTED - 1) do left[#left + 1] = todo[i] end
return {line, rows, left}
