#!lua flags=allow-oom
-- A flow child's result over 1 MiB goes to its parent by an HSETNX beside the exchange. This runs
-- before and after those two, in their transaction, so that only an accepted result stays.
-- ARGV: 'before' or 'after', the child's key, the parent's key.
-- A queue of classic Bull is refused by the exchange.
--#include classic

local step, child, parent = unpack(ARGV)
local results = parent .. ':processed'

if redis.pcall('SISMEMBER', parent .. ':dependencies', child) == 1 then
  -- Before, whatever is there is stale. After, the exchange has refused the result.
  redis.pcall('HDEL', results, child)
elseif step == 'before' then
  -- The parent does not wait for this child. No result is empty, so this keeps the write out.
  redis.pcall('HSETNX', results, child, '')
elseif redis.pcall('HSTRLEN', results, child) == 0 then
  redis.pcall('HDEL', results, child)
end
