--#include place
-- The second half of an exchange: claiming jobs for a worker's free slots.

local MAX_BYTES = 1048576

-- Makes the delayed jobs that are due ready. Returns the next due time, if there is one.
local function promote_due(q)
  local delayed = base .. 'delayed'
  q.promoted = true
  local first = call('ZRANGE', delayed, '0', '0', 'WITHSCORES')[2]
  if not first then return nil end
  if first / 4096 >= now + 1 then return math.floor(first / 4096) end
  local due = call('ZRANGEBYSCORE', delayed, '-inf', '(' .. text((now + 1) * 4096),
    'WITHSCORES', 'LIMIT', '0', '500')
  call('ZREMRANGEBYRANK', delayed, '0', text(#due / 2 - 1))
  for i = 1, #due, 2 do
    local id = due[i]
    local priority = try('HGET', base .. id, 'priority')
    if type(priority) == 'string' then
      call('HSET', base .. id, 'delay', '0', 'ext.readyOn', text(math.floor(due[i + 1] / 4096)))
    end
    make_ready(q, id, tonumber(priority) or 0)
    emit(q, 'waiting', 'jobId', id, 'prev', 'delayed')
  end
  write_arrivals(q)
  first = call('ZRANGE', delayed, '0', '0', 'WITHSCORES')[2]
  return first and math.floor(first / 4096)
end

-- How many jobs the queue's limits allow now, and for how long a rate limit allows none.
local function allowance(q, wanted)
  if q.paused then return 0 end
  local used = tonumber(call('GET', base .. 'limiter')) or 0
  -- A hold that has ended may have interrupted a window: see hold.lua.
  if used == 0 and q.rate_max and call('EXISTS', base .. 'ext:window') == 1 then
    call('RENAME', base .. 'ext:window', base .. 'limiter')
    used = tonumber(call('GET', base .. 'limiter')) or 0
  end
  local most = tonumber(q.rate_max) or tonumber(MANUAL_LIMIT)
  if used >= most then
    local rest = call('PTTL', base .. 'limiter')
    if rest >= 0 then return 0, rest + 1 end
    call('DEL', base .. 'limiter')
    used = 0
  end
  wanted = math.min(wanted, most - used)
  local concurrency = tonumber(q.concurrency)
  if concurrency then wanted = math.min(wanted, concurrency - call('LLEN', base .. 'active')) end
  return math.max(wanted, 0)
end

local function take_ready(count)
  local ids = call('RPOP', base .. 'wait', text(count)) or {}
  local taken = #ids
  if taken < count then
    local ranked = call('ZPOPMIN', base .. 'prioritized', text(count - taken))
    for i = 1, #ranked / 2 do ids[taken + i] = ranked[2 * i - 1] end
    if #ids == 0 then call('DEL', base .. 'pc') end
  end
  return ids
end

local bytes_left = MAX_BYTES

-- A claimed job's fields. Past the call's budget the client fetches them, and gets here only
-- those that the claim is about to change.
local function read_claimed(key)
  local size = try('HSTRLEN', key, 'data')
  if type(size) ~= 'number' then return nil end
  if size > bytes_left and call('EXISTS', key) == 1 then
    local ats, note, noted = unpack(call('HMGET', key, 'ats', 'ext.note', 'ext.notedOn'))
    if not note then return {'ats', ats or '0'}, true end
    return {'ats', ats or '0', 'ext.note', note, 'ext.notedOn', noted or ''}, true
  end
  local fields = call('HGETALL', key)
  local joined = table.concat(fields, '\0')
  bytes_left = bytes_left - #joined
  -- A job with only the six first fields, as most are, is much cheaper to send as one string.
  return #fields == 12 and joined or fields
end

local function field_of(fields, name)
  for i = 1, #fields, 2 do
    if fields[i] == name then return fields[i + 1] end
  end
  return nil
end

-- For a parent whose child was retried after its release: see recall in parents.lua.
local function needs_child_again(key)
  call('HDEL', key, 'ext.recalled')
  return call('EXISTS', key .. ':dependencies') == 1
end

-- Returns the claimed ids, and each one's fields as they were before the claim.
local function claim_jobs(q, count, token, lease, worker)
  local ids, jobs, claimed, partial = {}, {}, 0, {}
  local taken = take_ready(count)
  for i = 1, #taken do
    local id = taken[i]
    local key = base .. id
    local fields, is_partial = read_claimed(key)
    if not fields then
      -- Not a hash. It is set aside where an operator will see it.
      call('ZADD', base .. 'failed', now_text, id)
    elseif type(fields) == 'table' and field_of(fields, 'ext.recalled') and needs_child_again(key) then
      call('ZADD', base .. 'waiting-children', now_text, id)
      emit(q, 'waiting-children', 'jobId', id)
    elseif #fields > 0 then
      local started = '1'
      if type(fields) == 'table' then
        started = text((tonumber(field_of(fields, 'ats')) or 0) + 1)
        if field_of(fields, 'ext.note') then call('HDEL', key, 'ext.note', 'ext.notedOn') end
      end
      call('SET', key .. ':lock', token, 'PX', lease)
      call('HSET', key, 'processedOn', now_text, 'ats', started, 'pb', worker)
      emit(q, 'active', 'jobId', id, 'prev', 'waiting')
      claimed = claimed + 1
      ids[claimed], jobs[claimed] = id, fields
      if is_partial then partial[#partial + 1] = claimed end
    end
  end
  if claimed > 0 then
    call('LPUSH', base .. 'active', unpack(ids))
    if q.rate_max and call('INCRBY', base .. 'limiter', text(claimed)) == claimed then
      call('PEXPIRE', base .. 'limiter', text(tonumber(q.rate_duration) or 1000))
    end
  end
  return ids, jobs, partial, #taken
end
