--#include paused_names
-- Choosing the jobs of a claim on a queue that has groups. The groups that may start a job are in
-- one sorted set, in the order of their turns, so a held group costs a claim nothing.

-- Returns the ids. Sets `q.has_more` if it stopped short, to keep the call brief.
local function pop_in_turns(q, count)
  local MAX_JOBS, MAX_TIMERS, MAX_PASSED_OVER, UNGROUPED = 150, '150', 250, ''
  local groups = q.groups
  local settings, records, lines = groups.settings, groups.records, groups.lines
  local keys, hold = records.keys, records.hold

  records.refile_due(keys.timers, MAX_TIMERS)
  -- Heartbeats alone would not keep up with a stream of groups that each come only once.
  if settings.limits and settings.limits.rate then
    records.refile_due(keys.expiry, text(math.min(2 * count, MAX_JOBS)))
  end
  q.has_more = settings.names and unpark_slice(q)
  groups.save()
  local is_cut = count > MAX_JOBS
  count = math.min(count, MAX_JOBS)

  local paused_names = settings.names or {}
  local has_paused_names = next(paused_names)
  local ids, slots, taken = {}, {}, 0

  -- While a resumed name's jobs return, the oldest of those with no group are served from its line.
  local returning = {}
  for name, paused_at in pairs(paused_names) do
    if not paused_at then returning[#returning + 1] = lines.name_key(name) end
  end

  local function unpark_oldest()
    while returning[1] and unpark(q, call('ZPOPMIN', returning[#returning])) == 0 do
      returning[#returning] = nil
    end
    lines.save()
  end

  -- Whether a job with a resumed name may have older ones of its group that are still parked.
  local function would_overtake(g, name, place)
    if paused_names[name] ~= false or g.deferred == 0 or g.limits.ordered then return false end
    local first = call('ZRANGE', lines.name_key(name, true), '0', '0', 'WITHSCORES')[2]
    return first and tonumber(first) < tonumber(place)
  end

  -- Each of these two takes one job out of a line, and returns whether the line may have another.
  local function serve_ungrouped()
    if returning[1] then unpark_oldest() end
    local id, rank = pop_ungrouped()
    if not id then return false end
    local fields = try('HMGET', base .. id, 'name', 'opts', 'priority')
    if (settings.used or settings.limits) and groups.named_in(fields[2]) then
      -- BullMQ has added, promoted, retried or recovered it.
      groups.use()
      groups.push(id, tonumber(fields[3]) or 0)
      q.has_more = true
    elseif fields[1] and paused_names[fields[1]] then
      park(groups, id, fields[1], nil, nil, rank)
    else
      taken = taken + 1
      ids[taken] = id
    end
    return true
  end

  local function serve(g)
    if g.ready == 0 or hold(g) then return false end
    local id, place, is_ranked = lines.pop(g)
    if not id then
      g.ready, g.ranked, g.oldest = 0, 0, false  -- Someone has deleted its keys.
      return false
    end
    -- A counted id is never used again, so the mark that it has is this line's.
    local key, line, name = base .. id, g.name, nil
    if has_paused_names or settings.reuses_ids or not id:find('^%d+$') then
      line, name = unpack(try('HMGET', key, 'ext.line', 'name'))
    end
    if line == g.name and (paused_names[name] or would_overtake(g, name, place)) then
      park(groups, id, name, g, place)
    elseif line ~= g.name or try('HDEL', key, 'ext.line') ~= 1 then
      if not line or line == g.name then lines.unlist(id, is_ranked) end
      if g.head == id then g.head = false end
    else
      lines.unlist(id, is_ranked)
      if g.limits.ordered then g.head = id end
      g.running = g.running + 1
      records.count_start(g)
      taken = taken + 1
      ids[taken], slots[#slots + 1], slots[#slots + 2] = id, id, g.name
    end
    return g.ready > 0 and not hold(g)
  end

  if returning[1] or has_ungrouped() then
    call('ZADD', keys.turns, 'NX', text(records.next_place()), UNGROUPED)
  end
  local circle = call('ZRANGE', keys.turns, '0', text(count))
  if not circle[1] then return ids end
  local shared, is_everyone = records.state(), #circle <= count
  -- No group has two turns in a row while another waits, so a newcomer gets the next free slot.
  if circle[2] and '=' .. circle[1] == shared.served then circle[1], circle[2] = circle[2], circle[1] end
  records.preload(circle)

  local at, ungrouped_turn = 1, nil
  while taken < count and circle[at] and at <= count + MAX_PASSED_OVER do
    local name, goes_on = circle[at]
    if name == UNGROUPED then
      goes_on = serve_ungrouped()
      ungrouped_turn = goes_on and records.next_place()
    else
      local g = records.edit(name)
      goes_on = serve(g)
      g.turn = goes_on and records.next_place()
    end
    if goes_on and is_everyone then circle[#circle + 1] = name end
    at = at + 1
  end
  shared.served = '=' .. circle[at - 1]
  if (taken < count or is_cut) and (circle[at] or not is_everyone) then q.has_more = true end

  if ungrouped_turn and has_ungrouped() then
    call('ZADD', keys.turns, text(ungrouped_turn), UNGROUPED)
  elseif ungrouped_turn ~= nil then
    call('ZREM', keys.turns, UNGROUPED)
  end
  call_many('HSET', groups.slots, slots)
  groups.save()
  return ids
end

-- The sooner of `due` and the time at which a rate lets a group go on. Either may be nil.
local function sooner_for_groups(q, due)
  local timer = tonumber(call('ZRANGE', q.groups.records.keys.timers, '0', '0', 'WITHSCORES')[2])
  return timer and math.min(timer, due or timer) or due
end
