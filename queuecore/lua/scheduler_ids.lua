#!lua flags=no-writes
-- The first ids of schedulers in the order of their text. Redis keeps them by their next run, so a
-- page takes a pass over all. It is done here, slice by slice, so that only the page travels.
-- ARGV: the slice's first rank and its length, how many ids, the id that they must follow or '',
--   lower-case text that the id or the job name must hold, then the best ids of earlier slices.
--#include base

local first, length, count = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local after, wanted, best = ARGV[4], ARGV[5], {unpack(ARGV, 6)}
local worst = best[count]

local function trim()
  table.sort(best)
  for i = #best, count + 1, -1 do best[i] = nil end
  worst = best[count]
end

-- Other scripts may fold to the same letters, and only the client can tell.
local function may_hold(value)
  return type(value) ~= 'string' or value:lower():find(wanted, 1, true) or value:find('[\128-\255]')
end

for _, id in ipairs(call('ZRANGE', base .. 'repeat', text(first), text(first + length - 1))) do
  if (not worst or id < worst) and id > after
    and (wanted == '' or may_hold(id) or may_hold(try('HGET', base .. 'repeat:' .. id, 'name'))) then
    best[#best + 1] = id
    if #best == 2 * count then trim() end
  end
end
trim()
return best
