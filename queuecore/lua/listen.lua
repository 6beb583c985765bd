#!lua flags=allow-oom
-- Starts to note a queue's endings, before a worker's first claim. Its heartbeats keep that up.
-- ARGV: which endings are wanted.
--#include refuse_classic
--#include listening

local q = open_queue(base)
ensure_queue(q)
listen(q, ARGV[1])
return 1
