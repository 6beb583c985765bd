#!lua flags=allow-oom
-- Adds one worker's counts of attempts to the queue's stream of them.
-- ARGV: sender, call number, the counts as JSON.
--#include receipt

local KEEP_MS = 86400000
-- A busy queue's stream is kept short, but long enough for a reader that is behind.
local MAX_STREAM_BYTES, MIN_KEEP_MS = 262144, 300000
local stream, counts = base .. 'ext:attempts', ARGV[3]

local earlier = earlier_reply()
if earlier then return earlier end
if call('EXISTS', base .. 'meta') == 0 then return 0 end  -- It has been obliterated.

call('XADD', stream, 'MINID', text(now - KEEP_MS), '*', 'names', counts)
if call('XLEN', stream) * #counts > MAX_STREAM_BYTES then
  -- Two for each one added: the stream shrinks, and one large report does not empty it.
  for _, entry in ipairs(call('XRANGE', stream, '-', text(now - MIN_KEEP_MS), 'COUNT', '2')) do
    call('XTRIM', stream, 'MINID', text(entry[1]:match('^%d+') + 1))
  end
end
call('PEXPIRE', stream, text(KEEP_MS))
return keep_reply(1)
