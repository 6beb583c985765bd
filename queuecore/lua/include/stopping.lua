--#include base
-- A cancel frees a running job's slot at once, but its handler takes time to stop. An ordered group
-- waits for as long as this key lasts, which the handler's worker prolongs as it checks its leases.

local STOPPING_MS = '2000'

local function stopping_key(prefix, id)
  return prefix .. 'ext:stopping-' .. redis.sha1hex(id)
end
