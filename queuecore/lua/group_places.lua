#!lua flags=no-writes
-- Where unfinished jobs stand in their ordered groups.
-- ARGV: the ids. Returns for each its place, or false. A lower place runs sooner.
--#include queue

local groups, places = open_queue(base).groups, {}
for i, id in ipairs(ARGV) do places[i] = groups and place_in_order(groups, id) or false end
return places
