#!lua flags=no-writes
-- Checks which ranges of `failed` are as they were, and lists the ids that none of them covers.
-- A range whose two ends are unmoved and as far apart as before still holds the same jobs:
-- new failures land at the top.
-- ARGV: most ids to list, then per range, newest first: its newest id and that one's score,
--   its oldest id and score, and its size.
-- Returns {size of the set, each range's rank or -1, gaps}. A gap is {rank, ids with scores}.
--#include base

local FIRST_RANGE, RANGE_ARGS = 2, 5
local key = base .. 'failed'
local size, allowance = call('ZCARD', key), tonumber(ARGV[1])

local function rank_of(id, score)
  return tonumber(call('ZSCORE', key, id)) == tonumber(score) and call('ZREVRANK', key, id)
end

local ranks, gaps, covered = {}, {}, 0
local function list_gap(up_to)
  local count = math.min(up_to - covered, allowance)
  if count > 0 then
    local ids = call('ZREVRANGE', key, text(covered), text(covered + count - 1), 'WITHSCORES')
    gaps[#gaps + 1], allowance = {covered, ids}, allowance - count
  end
end

for at = FIRST_RANGE, #ARGV, RANGE_ARGS do
  local newest, newest_score, oldest, oldest_score, count = unpack(ARGV, at, at + RANGE_ARGS - 1)
  local first, last = rank_of(newest, newest_score), rank_of(oldest, oldest_score)
  local unchanged = first and last and first >= covered and last - first + 1 == tonumber(count)
  ranks[#ranks + 1] = unchanged and first or -1
  if unchanged then
    list_gap(first)
    covered = last + 1
  end
end
list_gap(size)
return {size, ranks, gaps}
