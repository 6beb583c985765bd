#!lua flags=no-writes
-- The keys of a ready state, after the prefix and in serving order, for walks that take many calls.
-- ARGV: 'waiting' or 'prioritized'.
--#include ready

local state = ARGV[1]
return ready_key_names(state)
