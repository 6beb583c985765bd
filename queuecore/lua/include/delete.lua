--#include parents
-- Deleting jobs. The caller has taken them out of their state.

local delete_jobs

local function child_deleted(q, key, parent_key, parent_json, why)
  local prefix, id = parent_of(parent_key, parent_json)
  if not prefix then return end
  if try('SREM', parent_key .. ':dependencies', key) ~= 1 then
    -- A retried parent waits for the child that failed it, which now can never succeed.
    local waits = type(try('ZSCORE', parent_key .. ':unsuccessful', key)) == 'string'
      and call('ZSCORE', prefix .. 'waiting-children', id)
    return waits and release(prefix, id, 'child ' .. key .. ' failed')
  end
  if why == 'clean' or why == 'policy' then
    -- Routine tidying must not make a parent run as though this child had completed.
    try('HSET', parent_key, 'defa', 'child ' .. key .. ' was cleaned away before it completed')
  end
  local takes_parent = (why == 'drain' or why == 'obliterate') and prefix == q.base
  if not takes_parent then return release_if_free(prefix, id) end
  if call('EXISTS', parent_key .. ':dependencies') == 0
    and call('ZREM', prefix .. 'waiting-children', id) == 1 then
    delete_jobs(q, {id}, why)
  end
end

-- `why` is 'remove', 'clean', 'drain', 'obliterate', or retention by 'option' or by 'policy'.
-- A parent left without children is released, but a drain deletes one that is in its own queue.
function delete_jobs(q, ids, why)
  -- A finished job can own only a deduplication key with a TTL, which retention must not cut short.
  local frees_key = why ~= 'option' and why ~= 'policy'
  local prefix, keys, count, reserved = q.base, {}, 0, @RESERVED_IDS@
  for i = 1, #ids do
    local id = ids[i]
    local key = prefix .. id
    local fields = try('HMGET', key, 'deid', 'parentKey', 'parent')
    if fields[1] and frees_key and try('GET', prefix .. 'de:' .. fields[1]) == id then
      call('DEL', prefix .. 'de:' .. fields[1], prefix .. 'dn:' .. fields[1])
    end
    if fields[2] then child_deleted(q, key, fields[2], fields[3], why) end
    -- BullMQ lets a job be called "meta" or "wait". Such an id goes, but never the queue's key.
    if not reserved[id] then
      keys[count + 1], keys[count + 2], keys[count + 3] = key, key .. ':logs', key .. ':dependencies'
      keys[count + 4], keys[count + 5] = key .. ':processed', key .. ':failed'
      keys[count + 6], count = key .. ':unsuccessful', count + 6
    end
  end
  call_keys('UNLINK', keys)
  if call('EXISTS', prefix .. 'ext:expiry') == 1 then call_many('ZREM', prefix .. 'ext:expiry', ids) end
end

-- Deletes the oldest of a finished set beyond a count or an age (ms), at most `most` of them.
local function trim_finished(q, key, count, age, most)
  local excess = count and call('ZCARD', key) - count or 0
  if age then excess = math.max(excess, call('ZCOUNT', key, '-inf', text(now - age))) end
  excess = math.min(excess, most)
  if excess <= 0 then return 0 end
  local ids = call('ZRANGE', key, '0', text(excess - 1))
  call('ZREMRANGEBYRANK', key, '0', text(excess - 1))
  delete_jobs(q, ids, 'option')
  return excess
end
