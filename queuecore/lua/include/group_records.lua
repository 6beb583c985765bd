--#include stopping
-- What is stored of each group, what holds one back, and the indexes that follow from both.
-- Like the other parts of groups, it is one function, so other queues never pay to build it.

-- A place in line is the time of arrival in ms times this, plus the job's turn in that ms.
local PLACE_STEP = 1024

-- `settings` is the decoded `ext.groups` of the queue's `meta`: see groups.lua.
local function group_records(prefix, settings)
  local keys = {
    records = prefix .. 'ext:groups', state = prefix .. 'ext:group-state',
    turns = prefix .. 'ext:group-turns', timers = prefix .. 'ext:group-timers',
    expiry = prefix .. 'ext:group-expiry', blocked = prefix .. 'ext:groups-by-blocked',
    backlog = prefix .. 'ext:groups-by-backlog', age = prefix .. 'ext:groups-by-age',
    running = prefix .. 'ext:groups-by-running',
  }
  local records, loaded, changed, state = {keys = keys}, {}, {}, nil
  local defaults = settings.limits or {}
  local inheritance = {__index = defaults}

  local function set_own_limits(g, own)
    g.own, g.limits = own, own and setmetatable(own, inheritance) or defaults
  end

  -- ready, ranked     jobs in its line, and those of them that have a priority
  -- deferred          jobs that wait for a time, children or a paused name, and a failed head
  -- head              of an ordered group, from its first claim. It `is_head_away` while deferred.
  -- kept_id, kept_place   the first of the delayed jobs whose place in the order is kept for them
  -- stopping          a cancelled head whose handler may still be running: see stopping.lua
  -- stopping_ids      the same for the jobs that keep a slot of its concurrency
  -- window_at, used   of the rate limit               held_until   after RateLimited
  -- oldest            the first place in its line     has_turn, timer, expiry   where it is filed
  local function decode(name, packed)
    local ready, ranked, running, deferred, head, is_head_away, blocked_at, is_paused, window_at,
      used, held_until, own, oldest, has_turn, timer, expiry, kept_id, kept_place, stopping,
      stopping_ids
    if packed then
      ready, ranked, running, deferred, head, is_head_away, blocked_at, is_paused, window_at,
        used, held_until, own, oldest, has_turn, timer, expiry, kept_id, kept_place,
        stopping, stopping_ids = cmsgpack.unpack(packed)
    end
    local g = {
      name = name, ready = ready or 0, ranked = ranked or 0, running = running or 0,
      deferred = deferred or 0, head = head or false, is_head_away = is_head_away or false,
      blocked_at = blocked_at or false, is_paused = is_paused or false, window_at = window_at or 0,
      used = used or 0, held_until = held_until or 0, own = false, limits = defaults,
      oldest = oldest or false, has_turn = has_turn or false, timer = timer or false,
      expiry = expiry or false, kept_id = kept_id or false, kept_place = kept_place or false,
      stopping = stopping or false, stored_ready = ready, stored_running = running,
      stored_oldest = oldest, stored_blocked = blocked_at or false, is_changed = false, turn = false,
    }
    if own then set_own_limits(g, own) end
    if stopping_ids then g.stopping_ids = stopping_ids end
    loaded[name] = g
    return g
  end

  local function encode(g)
    return cmsgpack.pack(g.ready, g.ranked, g.running, g.deferred, g.head, g.is_head_away,
      g.blocked_at, g.is_paused, g.window_at, g.used, g.held_until, g.own, g.oldest, g.has_turn,
      g.timer, g.expiry, g.kept_id, g.kept_place, g.stopping, g.stopping_ids or false)
  end

  records.set_own_limits = set_own_limits

  -- Before any group is read.
  function records.set_defaults(limits)
    settings.limits, defaults, inheritance.__index = limits, limits or {}, limits
  end

  function records.get(name)
    return loaded[name] or decode(name, call('HGET', keys.records, name))
  end

  -- Reads up to a few thousand groups with one command. `names` may hold false.
  function records.preload(names)
    local wanted, count = {}, 0
    for i = 1, #names do
      local name = names[i]
      if name and not loaded[name] then count, wanted[count + 1] = count + 1, name end
    end
    if count < 2 then return end
    local found = call('HMGET', keys.records, unpack(wanted))
    for i = 1, count do
      if not loaded[wanted[i]] then decode(wanted[i], found[i]) end
    end
  end

  -- The group, for a caller that may change it.
  function records.edit(name)
    local g = records.get(name)
    if not g.is_changed then g.is_changed, changed[#changed + 1] = true, g end
    return g
  end

  -- Has the next save look again at the groups whose time in `timers` or `expiry` has come.
  function records.refile_due(key, most)
    local names = call('ZRANGEBYSCORE', key, '-inf', now_text, 'LIMIT', '0', most)
    records.preload(names)
    for i = 1, #names do records.edit(names[i]) end
  end

  -- What all groups share: the last place and rank given out, and '=' and the group served last.
  function records.state()
    if not state then
      local fields = call('HMGET', keys.state, 'place', 'rank', 'served')
      state = {place = tonumber(fields[1]) or 0, rank = tonumber(fields[2]) or 0, served = fields[3] or ''}
    end
    return state
  end

  function records.next_place()
    local shared = state or records.state()
    shared.place = math.max(shared.place + 1, now * PLACE_STEP)
    return shared.place
  end

  local function window_end(g)
    local rate = g.limits.rate
    return rate and g.window_at + rate[2] or 0
  end

  function records.count_start(g)
    if not g.limits.rate then return end
    if window_end(g) <= now then g.window_at, g.used = now, 0 end
    g.used = g.used + 1
  end

  local function stop_end(g)
    local ms = g.stopping and call('PTTL', stopping_key(prefix, g.stopping)) or -1
    if ms < 0 then g.stopping = false end
    return g.stopping and now + ms + 1 or 0
  end

  -- Drops those of `stopping_ids` that have stopped, once in a call. Returns when the next may have.
  local function next_stop(g)
    if not g.stopping_ids then return 0 end
    if not g.next_stop then
      local ids = {}
      for _, id in ipairs(g.stopping_ids) do
        local ms = call('PTTL', stopping_key(prefix, id))
        if ms >= 0 then ids[#ids + 1], g.next_stop = id, math.min(g.next_stop or math.huge, now + ms + 1) end
      end
      g.stopping_ids = ids[1] and ids
    end
    return g.next_stop or 0
  end

  function records.await_stop(g, id)
    if g.limits.ordered then
      g.stopping = id
    elseif g.limits.concurrency then
      if next_stop(g) == 0 then g.stopping_ids, g.next_stop = {}, now + STOPPING_MS + 1 end
      table.insert(g.stopping_ids, id)
    else
      return
    end
    call('SET', stopping_key(prefix, id), '', 'PX', STOPPING_MS)
  end

  -- The job that an ordered group is at: its head, or a delayed one that is next in its order.
  local function awaited(g)
    return g.stopping or g.head
      or g.kept_id and g.limits.ordered and g.kept_place < (g.oldest or math.huge) and g.kept_id
  end

  records.awaited = awaited

  -- Why none of the group's jobs may start now, and until when if only time will change that.
  local function hold(g)
    local limits = g.limits
    if g.is_paused then return 'paused' end
    if g.blocked_at then return 'blocked' end
    local stop_ends = g.stopping and stop_end(g)
    if limits.ordered and g.stopping then return 'order', stop_ends end
    if limits.ordered and (g.is_head_away or g.running > 0 or not g.head and awaited(g)) then return 'order' end
    if g.held_until > now then return 'rate_limited', g.held_until end
    if limits.rate and g.used >= limits.rate[1] and window_end(g) > now then return 'rate', window_end(g) end
    local slot_ends = g.stopping_ids and next_stop(g)
    if g.stopping_ids and g.running + #g.stopping_ids >= (limits.ordered and 1 or limits.concurrency or math.huge) then
      return 'concurrency', slot_ends
    end
    if limits.concurrency and g.running >= limits.concurrency then return 'concurrency' end
  end

  records.hold = hold

  -- Writes the changed groups, with one command for each key. `oldest_of(g)` reads a line that has
  -- changed. Returns whether workers have something new to claim, or a new time to wait for.
  function records.save(oldest_of)
    local added, removed, packed, gone, has_news = {}, {}, {}, {}, false
    -- With no score, the group leaves the sorted set.
    local function file(key, name, score)
      local lists = score and added or removed
      local list = lists[key]
      if not list then
        list = {}
        lists[key] = list
      end
      if score then list[#list + 1] = score end
      list[#list + 1] = name
    end

    for i = 1, #changed do
      local g = changed[i]
      local name, has_turn, timer, expiry = g.name, false, false, false
      local stays = g.ready + g.running + g.deferred > 0 or g.own or g.is_paused
      if g.is_line_changed then g.oldest, g.is_line_changed = g.ready > 0 and oldest_of(g), false end
      if g.ready > 0 then
        local cause, ends = hold(g)
        has_turn, timer = not cause, ends or false
      elseif not stays then
        -- An open window outlasts the jobs, or jobs that come one by one would never meet the limit.
        expiry = math.max(window_end(g), g.held_until, stop_end(g), next_stop(g))
        expiry = expiry > now and expiry
        stays = expiry
      end

      if has_turn ~= g.has_turn or has_turn and g.turn then
        file(keys.turns, name, has_turn and text(g.turn or records.next_place()))
      end
      if timer ~= g.timer then file(keys.timers, name, timer and text(timer)) end
      if expiry ~= g.expiry then file(keys.expiry, name, expiry and text(expiry)) end
      if g.blocked_at ~= g.stored_blocked then file(keys.blocked, name, g.blocked_at and text(g.blocked_at)) end
      has_news = has_news or has_turn and not g.has_turn or timer and timer ~= g.timer
      g.has_turn, g.timer, g.expiry, g.stored_blocked = has_turn, timer, expiry, g.blocked_at
      g.is_changed, g.turn = false, false

      if stays then
        if g.ready ~= g.stored_ready then file(keys.backlog, name, text(-g.ready)) end
        if g.running ~= g.stored_running then file(keys.running, name, text(-g.running)) end
        if g.oldest ~= g.stored_oldest then file(keys.age, name, g.oldest and text(g.oldest) or 'inf') end
        g.stored_ready, g.stored_running, g.stored_oldest = g.ready, g.running, g.oldest
        packed[#packed + 1], packed[#packed + 2] = name, encode(g)
      elseif g.stored_ready then
        g.stored_ready, g.stored_running, g.stored_oldest = nil, nil, nil
        gone[#gone + 1] = name
        if records.state().served == '=' .. name then state.served = '' end
      end
    end
    changed = {}

    for key, list in pairs(added) do call_many('ZADD', key, list) end
    for key, list in pairs(removed) do call_many('ZREM', key, list) end
    call_many('HSET', keys.records, packed)
    if state then
      call('HSET', keys.state, 'place', text(state.place), 'rank', text(state.rank), 'served', state.served)
    end
    if gone[1] then
      call_many('HDEL', keys.records, gone)
      for _, key in ipairs({keys.backlog, keys.running, keys.age}) do call_many('ZREM', key, gone) end
    end
    if (state or gone[1]) and not (packed[1] or settings.names) and call('EXISTS', keys.records) == 0 then
      call('DEL', keys.state)
    end
    state = nil
    return has_news
  end

  return records
end
