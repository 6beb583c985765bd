#!lua flags=allow-oom
-- Surveys who declares schedules on this queue, and forgets those long gone. See declarer_beat.lua.
-- ARGV: the caller's release, and the ms for which one survey serves all its workers, or '' at a start.
-- Returns nil if the caller has nothing to do here, else
--   {now, the live releases, the ids of declared schedulers}.
-- A release is named FAMILY.VARIANT, and given as {name, when its family was first seen, when it was}.
--#include base

local MAX_DEAD_RELEASES = 50
local key, own, interval = base .. 'ext:declarers', 'release ' .. ARGV[1], tonumber(ARGV[2])

local first_seen, surveyed = string.match(call('HGET', key, own) or '', '^(%d+) (%d+)$')
if first_seen then
  if interval and now - surveyed < interval then return nil end
  call('HSET', key, own, first_seen .. ' ' .. now_text)
elseif call('EXISTS', base .. (interval and 'ext:declared' or 'repeat')) == 0 then
  return nil
end

local fields, is_live, releases, family_seen = call('HGETALL', key), {}, {}, {}
for i = 1, #fields, 2 do
  local kind, name = string.match(fields[i], '^(%a+) (.*)$')
  local first, second = string.match(fields[i + 1], '^(%d+) (.*)$')
  if kind == 'release' then
    local family, seen = string.match(name, '^[^.]*'), tonumber(first)
    family_seen[family] = math.min(family_seen[family] or seen, seen)
    releases[#releases + 1] = {name = name, family = family, seen = seen, surveyed = tonumber(second)}
  elseif tonumber(first) > now then
    is_live[second] = true
  else
    call('HDEL', key, fields[i])
  end
end

-- A release that is gone stays known, so that it is still the older one if it comes back.
table.sort(releases, function(a, b) return a.surveyed > b.surveyed end)
local live, dead = {}, 0
for _, release in ipairs(releases) do
  if is_live[release.name] then
    live[#live + 1] = {release.name, family_seen[release.family], release.seen}
  else
    dead = dead + 1
    if dead > MAX_DEAD_RELEASES then call('HDEL', key, 'release ' .. release.name) end
  end
end
return {now, live, call('SMEMBERS', base .. 'ext:declared')}
