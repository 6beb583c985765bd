--#include group_order
-- Following each unfinished job of a group through its moves. `q.groups` is nil on a queue that
-- has no groups and no paused names, and such a queue runs none of this.
--
-- A job is in its group's line, or has a slot, or is deferred. For the last two a hash maps its id
-- to its group, so the counts can be put right even if BullMQ has deleted the job.
-- `ext.groups` in `meta` is JSON: `used` (a job has had a group), `reuses_ids` (see groups.use), the
-- default `limits`, how many groups have a maximum size of their own (`sized`), and the paused
-- `names`, each with the time of its pause, or with false while its jobs return to their lines.

local function open_groups(q, settings)
  local prefix = q.base
  local records = group_records(prefix, settings)
  local lines = group_lines(prefix, records)
  local slots, deferred, heads = prefix .. 'ext:group-slots', prefix .. 'ext:group-deferred',
    prefix .. 'ext:group-heads'
  local groups = {
    settings = settings, records = records, lines = lines, slots = slots, deferred = deferred, heads = heads,
  }
  local edit = records.edit
  local new_id, new_group, is_unused_id, has_parent, given_place
  local former_places, followers = {}, {}

  function groups.save_settings()
    if settings.names and not next(settings.names) then settings.names = nil end
    if not next(settings) then return call('HDEL', prefix .. 'meta', 'ext.groups') end
    call('HSET', prefix .. 'meta', 'ext.groups', cjson.encode(settings))
  end

  function groups.use()
    if settings.used then return end
    -- BullMQ's obliterate resets the id counter, and leaves the groups with ids that will come again.
    settings.used, settings.reuses_ids = true, call('EXISTS', records.keys.records) == 1 or nil
    groups.save_settings()
  end

  -- Spares the lookups for the job that is being added. `place` is the one that it had in an
  -- ordered group of another queue.
  function groups.expect(id, name, has_counted_id, parent, place)
    new_id, new_group, has_parent, given_place = id, name, parent, place
    is_unused_id = has_counted_id and not settings.reuses_ids
  end

  function groups.named_in(opts)
    local name = type(opts) == 'string' and opts:find('"group"', 1, true) and decode_object(opts).group
    return type(name) == 'string' and name ~= '' and name
  end

  function groups.name_of(id)
    if id == new_id then return new_group end
    return settings.used and groups.named_in(try('HGET', prefix .. id, 'opts')) or false
  end

  function groups.defer_in(g, id)
    call('HSET', deferred, id, g.name)
    g.deferred = g.deferred + 1
    if g.head ~= id then return end
    g.is_head_away = true
    call('HSET', heads, id, g.name)
  end

  function groups.drop_head(g)
    if g.is_head_away then call('HDEL', heads, g.head) end
    g.head, g.is_head_away, g.blocked_at = false, false, false
  end

  -- Takes jobs out of `slots` or `deferred`, and calls `visit` with each one's group, id and index.
  local function leave(key, count_name, ids, visit)
    for first = 1, #ids, MAX_UNPACK do
      local names, found = call('HMGET', key, unpack(ids, first, math.min(first + MAX_UNPACK - 1, #ids))), {}
      for i = 1, #names do
        if names[i] then found[#found + 1] = ids[first + i - 1] end
      end
      call_many('HDEL', key, found)
      records.preload(names)
      for i = 1, #names do
        if names[i] then
          local g, id = edit(names[i]), ids[first + i - 1]
          g[count_name] = g[count_name] - 1
          if g.kept_id then former_places[id] = lines.take_place(g, id) end
          if g.is_head_away and g.head == id then
            g.is_head_away, g.blocked_at = false, false
            call('HDEL', heads, id)
          end
          if visit then visit(g, id, first + i - 1) end
        end
      end
    end
  end

  local function vacate(ids, visit)
    leave(deferred, 'deferred', ids, visit)
    leave(slots, 'running', ids, visit)
  end

  -- For parked jobs that return to their lines. Each is {id, group, place, rank}.
  function groups.reline(jobs)
    local ids = {}
    for i, job in ipairs(jobs) do ids[i] = job[1] end
    vacate(ids)
    for _, job in ipairs(jobs) do
      lines.insert(edit(job[2]), job[1], former_places[job[1]] or job[3], job[4])
    end
  end

  -- The group of a job that is on the move, or nil.
  local function take(id)
    local name = groups.name_of(id)
    if not name then return nil end
    if id ~= new_id then
      vacate({id})
    else
      if not is_unused_id then groups.finish({id}) end  -- BullMQ may have deleted a job with this id.
      former_places[id] = given_place
    end
    new_id = nil
    return edit(name)
  end

  -- For a job that now waits for children, or `is_delayed`. A parent keeps no place, since its
  -- children may be behind it. Nor does a scheduler's run, which is made long before its time.
  function groups.defer(id, is_delayed)
    local is_new = id == new_id
    local g = take(id)
    if not g then return end
    groups.defer_in(g, id)
    if not (is_delayed and g.limits.ordered) or g.head == id then return end
    local place = former_places[id] or is_new and text(records.next_place())
    if place then lines.keep_place(g, id, place) end
  end

  -- Returns false for a job that has no group.
  function groups.push(id, priority, front)
    local may_have_parent = id ~= new_id or has_parent
    local g = take(id)
    if not g then return false end
    local place
    if g.limits.ordered then
      front, place = g.head == id, former_places[id]
    end
    place = front and g.ready > 0 and text((lines.oldest(g) or 1) - 1) or place or text(records.next_place())
    local rank = priority > 0 and (front and text(priority * PRIORITY_STEP) or lines.next_rank(priority))
    lines.insert(g, id, place, rank)
    lines.list(id, g.name, place, rank)
    if may_have_parent and g.limits.ordered and not front then followers[#followers + 1] = {g, id, rank} end
    return true
  end

  -- Takes a job out of its line. The caller has taken it out of the ready jobs, and moves it on.
  function groups.unline(id)
    lines.guard('SREM', {id})
    local fields = try('HMGET', prefix .. id, 'ext.line', 'name')
    if not fields[1] then return end
    call('HDEL', prefix .. id, 'ext.line')
    local is_parked = settings.names and call('ZREM', lines.name_key(fields[2] or '', fields[1] ~= ''), id) == 1
    if is_parked or fields[1] == '' then return end
    local g = edit(fields[1])
    if g.limits.ordered then former_places[id] = lines.place_of(g, id) end
    lines.delete(g, id)
    if g.head == id then groups.defer_in(g, id) end
  end

  -- For jobs that leave `active`. One that has not `completed(index)` is deferred until it is placed.
  function groups.free_slots(ids, completed)
    leave(slots, 'running', ids, function(g, id, index)
      if not completed(index) then
        groups.defer_in(g, id)
        if former_places[id] then lines.keep_place(g, id, former_places[id]) end
      elseif g.head == id then
        g.head = false
      end
    end)
    groups.save()  -- Now, so that no error in storing an outcome can leave the slots counted.
  end

  function groups.blocks_on_failure(g)
    return g.limits.ordered and g.limits.on_failure ~= 'continue'
  end

  -- For jobs that have ended or are deleted.
  function groups.finish(ids, has_failed)
    vacate(ids, function(g, id)
      former_places[id] = nil
      if g.head ~= id then return end
      if not (has_failed and groups.blocks_on_failure(g)) then return groups.drop_head(g) end
      groups.defer_in(g, id)
      g.blocked_at = now
    end)
  end

  -- For a running job that is being cancelled.
  function groups.await_stop(id)
    local name = call('HGET', slots, id)
    if name then records.await_stop(edit(name), id) end
  end

  function groups.is_blocking(id)
    local name = call('HGET', heads, id)
    return name and records.get(name).blocked_at
  end

  -- RateLimited, from a job of the group.
  function groups.hold(id, ms)
    groups.use()
    local name = groups.name_of(id)
    local g = name and edit(name)
    if g then g.held_until = math.max(g.held_until, now + ms) end
  end

  function groups.save()
    if followers[1] then
      for _, follower in ipairs(followers) do pass_ancestors(groups, prefix, unpack(follower)) end
      followers = {}
    end
    lines.save()
    if records.save(lines.oldest) then q.wake = true end
  end

  return groups
end

-- For a script that is about to give the queue its first group, or that meets one's remains.
local function groups_of(q)
  q.groups = q.groups or open_groups(q, {})
  return q.groups
end
