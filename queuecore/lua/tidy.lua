#!lua flags=allow-oom
-- See include/tidy.lua. ARGV: the margin in ms.
-- Returns {ms until there is more to do}, or {} if there is nothing.
--#include tidy

local again = tidy(open_queue(base), tonumber(ARGV[1]))
close_queues()
return {again}
