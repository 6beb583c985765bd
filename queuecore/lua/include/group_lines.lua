--#include ready
--#include group_records
-- The order in which a group's ready jobs are served, and the jobs of a paused name.
--
-- A group's line is up to three sorted sets: the jobs with no priority by place, and the others by
-- rank and also by place, for a group that is ordered or becomes so. A paused name has two
-- lines, of which one is for the jobs of groups.
-- Each such job is also in one of ready.lua's two sets, which is how it is counted and listed.
-- Its hash has `ext.line`, its group's name or ''. An entry without that is stale, because BullMQ
-- has removed the job.
--
-- BullMQ's removeOrphanedJobs deletes every job that none of its own keys lists. It counts `de`
-- among those but stores nothing there, so these jobs are in a set of that name too.

local function group_lines(prefix, records)
  local lines, arrivals, departures, arrived, departed = {}, {}, {}, {}, {}
  local waiting, prioritized = lined_sets(prefix)

  -- Our keys have exactly one colon.
  local function key_of(kind, name)
    return prefix .. kind .. name:gsub('[%%:]', {['%'] = '%25', [':'] = '%3A'})
  end

  local function plain_key(g)
    g.plain_key = g.plain_key or key_of('ext:line-', g.name)
    return g.plain_key
  end

  local function ranked_keys(g)
    if not g.ranks_key then
      g.ranks_key, g.places_key = key_of('ext:ranks-', g.name), key_of('ext:places-', g.name)
    end
    return g.ranks_key, g.places_key
  end

  function lines.name_key(name, is_grouped)
    return key_of(is_grouped and 'ext:group-name-' or 'ext:name-', name)
  end

  function lines.keys(g)
    return plain_key(g), key_of('ext:kept-', g.name), ranked_keys(g)
  end

  local function append(lists, key, first, second)
    local list = lists[key] or {}
    local count = #list
    lists[key], list[count + 1], list[count + 2] = list, first, second
  end

  -- Makes the job count as ready. `rank` is its score if it has a priority.
  function lines.list(id, group_name, place, rank)
    call('HSET', prefix .. id, 'ext.line', group_name)
    append(arrivals, rank and prioritized or waiting, rank or place, id)
    arrived[#arrived + 1] = id
  end

  function lines.unlist(id, is_ranked)
    append(departures, is_ranked and prioritized or waiting, id)
    departed[#departed + 1] = id
  end

  -- BullMQ lets a job be called "de", so the key may be of another type.
  function lines.guard(command, ids)
    if ids[1] then pcall(call_many, command, prefix .. 'de', ids) end
  end

  function lines.save()
    if not (arrived[1] or departed[1]) then return end
    for key, list in pairs(arrivals) do call_many('ZADD', key, list) end
    for key, list in pairs(departures) do call_many('ZREM', key, list) end
    lines.guard('SADD', arrived)
    lines.guard('SREM', departed)
    arrivals, departures, arrived, departed = {}, {}, {}, {}
  end

  function lines.ranks_of(ids)
    lines.save()
    return ids[1] and call('ZMSCORE', prioritized, unpack(ids)) or {}
  end

  function lines.next_rank(priority)
    local shared = records.state()
    shared.rank = shared.rank % (PRIORITY_STEP - 1) + 1
    return text(priority * PRIORITY_STEP + shared.rank)
  end

  function lines.insert(g, id, place, rank)
    if rank then
      local ranks, places = ranked_keys(g)
      local added = call('ZADD', ranks, rank, id)
      call('ZADD', places, place, id)
      g.ready, g.ranked = g.ready + added, g.ranked + added
    else
      g.ready = g.ready + call('ZADD', plain_key(g), place, id)
    end
    place = tonumber(place)
    if not g.oldest or place < g.oldest then g.oldest = place end
  end

  -- Returns whether the job was among those with a priority.
  function lines.delete(g, id)
    g.is_line_changed = true
    if g.ready > g.ranked and call('ZREM', plain_key(g), id) == 1 then
      g.ready = g.ready - 1
      return false
    end
    local ranks, places = ranked_keys(g)
    local deleted = call('ZREM', ranks, id)
    call('ZREM', places, id)
    g.ready, g.ranked = g.ready - deleted, g.ranked - deleted
    return true
  end

  -- Keeps a place in an ordered group for a job that is delayed.
  function lines.keep_place(g, id, place)
    call('ZADD', key_of('ext:kept-', g.name), place, id)
    if not g.kept_id or tonumber(place) < g.kept_place then g.kept_id, g.kept_place = id, tonumber(place) end
  end

  -- Returns the place that was kept for the job, if there was one.
  function lines.take_place(g, id)
    local key = key_of('ext:kept-', g.name)
    local place = call('ZSCORE', key, id)
    if place then call('ZREM', key, id) end
    if g.kept_id == id then
      local first = call('ZRANGE', key, '0', '0', 'WITHSCORES')
      g.kept_id, g.kept_place = first[1] or false, tonumber(first[2]) or false
    end
    return place
  end

  function lines.kept_place_of(g, id)
    return g.kept_id and call('ZSCORE', key_of('ext:kept-', g.name), id)
  end

  function lines.place_of(g, id)
    return g.ready > g.ranked and call('ZSCORE', plain_key(g), id) or call('ZSCORE', select(2, ranked_keys(g)), id)
  end

  -- The place and the id of the job that arrived first.
  function lines.oldest(g)
    local first = g.ready > g.ranked and call('ZRANGE', plain_key(g), '0', '0', 'WITHSCORES') or {}
    if g.ranked > 0 then
      local other = call('ZRANGE', select(2, ranked_keys(g)), '0', '0', 'WITHSCORES')
      if not first[1] or other[1] and tonumber(other[2]) < tonumber(first[2]) then first = other end
    end
    return tonumber(first[2]) or false, first[1]
  end

  -- Takes out the job to serve next. Returns its id, its place, and whether it has a priority.
  function lines.pop(g)
    local head_place = g.head and g.limits.ordered and lines.place_of(g, g.head)
    if head_place then return g.head, head_place, lines.delete(g, g.head) end
    if g.ranked == 0 or g.ready > g.ranked and not g.limits.ordered then
      local first = call('ZPOPMIN', plain_key(g))
      g.ready, g.is_line_changed = g.ready - 1, true
      return first[1], first[2], false
    end
    if g.limits.ordered then
      local place, id = lines.oldest(g)
      return id, id and text(place), id and lines.delete(g, id)
    end
    local id = call('ZRANGE', ranked_keys(g), '0', '0')[1]
    return id, id and lines.place_of(g, id), id and lines.delete(g, id)
  end

  return lines
end
