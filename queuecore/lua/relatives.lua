#!lua flags=no-writes
-- Reads how jobs stand in their flows. A job that is in none costs one lookup and has no row.
-- ARGV: the cause to forecast (see child_effect.lua), then the ids. The cause 'child' stands for
--   a parent that a child fails.
-- Returns a row for each job in a flow: see Member in families.py.
--#include cancelled
--#include child_effect
--#include remove_on_fail

local FIRST_ID = 2
local cause, rows, parents = ARGV[1], {}, {}

local function has_children(first, last)
  local keys = {}
  for at = first, last do
    for _, tail in ipairs({':dependencies', ':processed', ':failed', ':unsuccessful'}) do
      keys[#keys + 1] = base .. ARGV[at] .. tail
    end
  end
  return call('EXISTS', unpack(keys)) > 0
end

local function size(command, key)
  return tonumber(try(command, key)) or 0
end

-- 'waiting' for children, 'doomed' (the same, but to fail), 'released' or 'ended'; and how many
-- children it still needs.
local function read_parent(key, prefix, id)
  local fields = try('HMGET', key, 'timestamp', 'finishedOn', 'defa')
  if not fields[1] or fields[2] then return {'ended', 0} end
  if type(try('ZSCORE', prefix .. 'waiting-children', id)) ~= 'string' then return {'released', 0} end
  return {
    fields[3] and 'doomed' or 'waiting',
    size('SCARD', key .. ':dependencies') + size('ZCARD', key .. ':unsuccessful'),
  }
end

local function outlook(key, parent_key, parent_json)
  local prefix, id, flags = parent_of(parent_key, parent_json)
  local is_needed = try('SISMEMBER', parent_key .. ':dependencies', key) == 1
    or type(try('ZSCORE', parent_key .. ':unsuccessful', key)) == 'string'
  if not (prefix and is_needed) then return false, false, 0 end
  parents[parent_key] = parents[parent_key] or read_parent(parent_key, prefix, id)
  local own_cause = cause
  if cause == 'child' then own_cause = remove_on_fail(key) == 0 and 'option' or 'failure' end
  return effect_on_parent(flags, own_cause), unpack(parents[parent_key])
end

local some_have_children = has_children(FIRST_ID, #ARGV)
for at = FIRST_ID, #ARGV do
  local key = base .. ARGV[at]
  local fields = try('HMGET', key, 'parentKey', 'parent', 'finishedOn', 'ext.cancelledWith')
  local is_parent = some_have_children and has_children(at, at)
  if is_parent or fields[1] then
    local condition = 'unfinished'
    if fields[3] and is_marked_cancelled(key) then
      condition = fields[4] and 'cancelled with parent' or 'cancelled'
    elseif fields[3] then
      condition = 'finished'
    elseif call('EXISTS', key .. ':lock') == 1 then
      condition = 'running'
    end
    local row = {ARGV[at], condition, is_parent and 1 or 0, fields[1] or false, false, false, 0, 0}
    -- A running job may be adding children itself.
    if is_parent and (condition == 'running' or try('SISMEMBER', key .. ':dependencies', key .. ':adding') == 1) then
      row[8] = 1
    end
    if fields[1] and cause ~= '' then row[5], row[6], row[7] = outlook(key, fields[1], fields[2]) end
    rows[#rows + 1] = row
  end
end
return rows
