#!lua flags=allow-oom
-- See include/tidy.lua. ARGV: the margin in ms.
-- Returns {ms until there is more to do}, or {} if there is nothing.
--#include tidy

local margin = tonumber(ARGV[1])

local again = tidy(open_queue(base), margin)
close_queues()
return {again}
