#!lua flags=no-writes
-- Drops the jobs that cannot match a search, so that only the rest travel to the client.
-- It may pass a job that does not match, and never drops one that does. Payloads stay text.
-- ARGV: the plan as JSON (see prefilter.py), and the ids as JSON.
-- Returns {ids dealt with, positions of those that pass, the latest time among them}.
--#include base

local BUDGET = 400000       -- bytes searched in one call; rewriting a byte costs REWRITE times more
local REWRITE = 8
local MAX_DATA = 131072    -- a larger payload passes unread
local MAX_REWRITTEN = 24576
local GROUP_JOBS, GROUP_BYTES = 40, 8192

local plan = cjson.decode(ARGV[1])
-- A job passes if it has the needles of one alternative, and is within that one's ranges.
local fields, alternatives, spellings = plan.fields, plan.alternatives, plan.spellings
local type, unpack = type, unpack
local find, gsub, byte, concat = string.find, string.gsub, string.byte, table.concat
local spent = 0

local function is_word_byte(code)
  return code and (code >= 48 and code <= 57 or code >= 97 and code <= 122)
end

local function holds(haystack, needle)
  local from, to = find(haystack, needle.text, 1, true)
  while from and needle.whole do
    if not is_word_byte(byte(haystack, to + 1))
      and not (from > 1 and is_word_byte(byte(haystack, from - 1))) then break end
    spent = spent + 100
    if spent > 2 * BUDGET then break end
    from, to = find(haystack, needle.text, from + 1, true)
  end
  return from
end

local function has_other_case(haystack)
  for _, lead in ipairs(plan.leads) do
    if find(haystack, string.char(lead), 1, true) then return true end
  end
end

local function has_escape(haystack)
  if not find(haystack, '\\u', 1, true) then return false end
  for _, start in ipairs(plan.escapes) do
    if find(haystack, start, 1, true) then return true end
  end
end

local character = plan.leads[1] and '[' .. string.char(unpack(plan.leads)) .. '][\128-\191]+'

-- Folding the case costs far more than a search, and digits and signs have none.
local function has_caseless_part(original, wanted)
  for i = 1, #wanted do
    spent = spent + #original / 2
    if find(original, wanted[i].caseless, 1, true) then return true end
  end
  return find(original, '\\u', 1, true)
end

local function may_match(original, wanted)
  if not has_caseless_part(original, wanted) then return false end
  local size = #original
  spent = spent + size / 2
  local folded, unescaped = original:lower(), nil
  local escaped = has_escape(folded)
  local other_case = character and has_other_case(folded)
  if size > MAX_REWRITTEN and (escaped or other_case) then return true end
  if other_case then
    folded = gsub(folded, character, spellings)
    spent = spent + size * REWRITE
  end
  -- After a backslash that may itself be escaped, only a parser could tell.
  if escaped and find(folded, '\\\\u', 1, true) then return true end
  for i = 1, #wanted do
    local has_all = true
    for _, needle in ipairs(wanted[i].needles) do
      spent = spent + size / 2
      if not holds(folded, needle) then
        if escaped and not unescaped then
          unescaped = plan.pairs and gsub(folded, '\\ud[89ab]%x%x\\ud%x%x%x', spellings) or folded
          unescaped = gsub(unescaped, '\\u%x%x%x%x', spellings)
          spent = spent + size * REWRITE
        end
        has_all = escaped and holds(unescaped, needle)
        if not has_all then break end
      end
    end
    if has_all then return true end
  end
  return false
end

-- Frames are most of a trace, and are not searched: a word in them must not make a candidate.
local function without_frames(stored)
  spent = spent + #stored * REWRITE
  local readable, traces = pcall(function() return concat(cjson.decode(stored), '\n') end)
  return readable and gsub(traces, '\n  +[^ |][^\n]*', '') or stored
end

local passed, latest = {}, 0

local searched = {}  -- The alternatives that have needles.
for _, alternative in ipairs(alternatives) do
  if alternative.needles[1] then searched[#searched + 1] = alternative end
end

-- Most jobs do not match, so a group is searched as one text, and job by job only on a find.
local parts, members, starts, part_count, member_count, group_bytes = {}, {}, {}, 0, 0, 0
local has_traces = {}  -- By member. They are its last part.
local in_range = {}  -- By member, the alternatives that its numbers allow.
local function member_may_match(i)
  local last = starts[i + 1] - 1
  if not may_match(concat(parts, '\n', starts[i], last), in_range[i]) then return false end
  if not has_traces[i] or #parts[last] > MAX_REWRITTEN then return true end
  parts[last] = without_frames(parts[last])
  return may_match(concat(parts, '\n', starts[i], last), in_range[i])
end

local function settle_group()
  starts[member_count + 1] = part_count + 1
  if member_count == 1 or member_count > 1
    and may_match(concat(parts, '\n', 1, part_count), searched) then
    for i = 1, member_count do
      if member_may_match(i) then passed[#passed + 1] = members[i] end
    end
  end
  part_count, member_count, group_bytes = 0, 0, 0
end

-- A time that has not come yet is from a clock that runs ahead, and says nothing of arrival.
local function is_late(time)
  return time and time > plan.as_of and time <= now + 1000
end

local function is_within(ranges, time, values)
  for _, range in ipairs(ranges) do
    local number = time
    if range.place then number = tonumber(values[range.place] or 0) end
    if number and (range.low and number < range.low or range.high and number > range.high + 0) then
      return false
    end
  end
  return true
end

-- The alternatives whose ranges hold, or nil. It is empty if one of them needs no text.
local function alternatives_in_range(key)
  local values = try('HMGET', key, 'finishedOn', 'timestamp', 'atm', 'priority', 'ext.readyOn')
  local time = tonumber(values[1] or values[2])
  if plan.as_of and (is_late(time) or plan.same_state and is_late(tonumber(values[5]))) then
    return nil
  end
  local wanted
  for _, alternative in ipairs(alternatives) do
    if is_within(alternative.ranges, time, values) then
      if time and time > latest and time < 2 ^ 53 then latest = time end
      if not alternative.needles[1] then return {} end
      wanted = wanted or {}
      wanted[#wanted + 1] = alternative
    end
  end
  return wanted
end

local timed, reads_data = plan.timed, plan.reads_data
local reads_traces, field_count, done = plan.reads_traces, #fields, 0
local ids = cjson.decode(ARGV[2])
for position = 1, #ids do
  local id = ids[position]
  local key = base .. id
  local wanted = alternatives
  if timed then wanted = alternatives_in_range(key) end
  if wanted then
    local size = wanted[1] and (not reads_data and 0 or try('HSTRLEN', key, 'data'))
    local values = type(size) == 'number' and size <= MAX_DATA and try('HMGET', key, unpack(fields))
    local traces = values and reads_traces and values[field_count]
    if not values or traces and #traces > MAX_DATA then
      passed[#passed + 1] = position
      if traces then spent = spent + #traces end
    else
      member_count, part_count = member_count + 1, part_count + 1
      has_traces[member_count], in_range[member_count] = traces, wanted
      members[member_count], starts[member_count], parts[part_count] = position, part_count, id
      for i = 1, field_count do
        local value = values[i]
        if value then
          part_count, group_bytes = part_count + 1, group_bytes + #value
          parts[part_count] = value
        end
      end
      if member_count == GROUP_JOBS or group_bytes > GROUP_BYTES then settle_group() end
    end
  end
  done = position
  if spent > BUDGET then break end
end
settle_group()
table.sort(passed)
return {done, passed, latest}
