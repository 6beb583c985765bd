#!lua flags=no-writes
-- Reads one group, or a page of them.
-- ARGV: 'one' and a name, or an order ('backlog', 'age', 'running', 'blocked'), offset and count.
-- Returns {the default limits as JSON, a row for each group: see groups.py}.
--#include queue

local order = ARGV[1]
local groups = groups_of(open_queue(base))
local records = groups.records

local rows = order == 'one' and {ARGV[2]}
  or call('ZRANGE', records.keys[order], ARGV[2], text(ARGV[2] + ARGV[3] - 1))
records.preload(rows)
for i, name in ipairs(rows) do
  local g = records.get(name)
  local cause, ends = records.hold(g)
  rows[i] = {
    name, g.ready, g.running, g.deferred - (g.blocked_at and 1 or 0),
    g.oldest and math.floor(g.oldest / PLACE_STEP), g.own and cjson.encode(g.own),
    g.is_paused, cause or false, ends or false, records.awaited(g) or false, g.blocked_at,
  }
end
return {cjson.encode(groups.settings.limits or {}), rows}
