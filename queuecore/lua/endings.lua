#!lua flags=allow-oom
-- Settles the endings that a worker took, and lends it the next. One that is not settled in time is
-- lent again, so a repeat of this call loses nothing.
-- ARGV: how many to take, for how many ms, then three for each that is settled: its member, the
--   member to put back ('' for none), and the ms until that is due.
-- Returns the members taken, each with one more delivery counted.
--#include listeners

local key, wanted, lease, FIRST_SETTLED = base .. 'ext:endings', ARGV[1], tonumber(ARGV[2]), 3

for at = FIRST_SETTLED, #ARGV, 3 do
  local member, again, delay = unpack(ARGV, at, at + 2)
  if again == '' then
    forget_ending(member)
  elseif call('ZREM', key, member) == 1 then
    call('ZADD', key, text(now + delay), again)
  end
end

local taken = {}
for i, member in ipairs(call('ZRANGE', key, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', wanted)) do
  local number, deliveries, rest = member:match('^(%d+) (%d+) (.*)')
  -- One that was lent before may have killed its worker, so it goes alone.
  local is_repeat = deliveries ~= '0'
  if is_repeat and i > 1 then break end
  taken[i] = format('%s %d %s', number, deliveries + 1, rest)
  call('ZADD', key, text(now + lease), taken[i])
  call('ZREM', key, member)
  if is_repeat then break end
end
return taken
