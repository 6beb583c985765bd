#!lua flags=no-writes
-- One page of ids from a sorted state, after a (score, id) cursor.
-- ARGV: the state, '1' for highest score first, count, score or '', id, '1' for its lined jobs.
-- Returns {ids, score of the last one, 1 if more follow, 1 if the state has lined jobs}.
--#include state

local state, reverse, count = ARGV[1], ARGV[2] == '1', tonumber(ARGV[3])
local score, last = ARGV[4], ARGV[5]
local key = ARGV[6] == '1' and base .. lined_name(state) or state_key(base, state)

-- Redis orders equal scores by bytes, while Lua's `<` follows the server's locale.
local function sorts_before(a, b)
  for i = 1, math.min(#a, #b) do
    local x, y = a:byte(i), b:byte(i)
    if x ~= y then return x < y end
  end
  return #a < #b
end

local size, start = call('ZCARD', key), 0
if score ~= '' then
  -- The cursor's job may have left, so its place among equal scores is found by bisection.
  local low = call('ZCOUNT', key, '-inf', '(' .. score)
  local high = call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local id = call('ZRANGE', key, text(middle), text(middle))[1]
    if sorts_before(id, last) or id == last and not reverse then low = middle + 1 else high = middle end
  end
  start = reverse and size - low or low
end
local ids = call(reverse and 'ZREVRANGE' or 'ZRANGE', key, text(start), text(start + count - 1))
return {ids, ids[1] and call('ZSCORE', key, ids[#ids]) or '', start + count < size and 1 or 0,
  lined_in_use(state) and 1 or 0}
