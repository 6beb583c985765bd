--#include queue
-- The priority of a new job: its band's next, else its own, else the queue's default.

local NORMAL_PRIORITY = '40'

local function bands_of(q)
  if not q.band_ranges then
    local ranges, offset = {}, 0
    for _, band in ipairs(cjson.decode(q.bands)) do
      local range = {name = band[1], first = offset + 1, last = offset + band[2]}
      ranges[band[1]], q.last_band, offset = range, range, range.last
    end
    q.band_ranges = ranges
  end
  return q.band_ranges
end

local function next_in_band(q, band)
  local counters = q.base .. 'ext:bands'
  local previous = band.previous or tonumber(call('HGET', counters, band.name))
  local priority = band.first
  if previous and previous >= band.first and previous < band.last then
    priority = previous + 1
  elseif previous == band.last then
    -- Wrapping while older jobs wait would let new ones overtake them. Equal priorities are
    -- served in order of arrival, so the band stays on its last one until it has emptied.
    -- Any delayed job may be one of the band's.
    local occupied = band.previous or call('EXISTS', q.base .. 'delayed') == 1
      or count_prioritized(q.base, band.first, band.last) > 0
    if occupied then priority = band.last end
  end
  if priority ~= band.previous then call('HSET', counters, band.name, text(priority)) end
  band.previous = priority
  return priority
end

-- Why the queue refuses this plan's priority, or nil.
local function priority_refusal(q, plan)
  if plan.band and not (q.bands and bands_of(q)[plan.band]) then return 'unknown_band' end
  if plan.named == 'given' and q.bands and not plan.band then return 'named_on_banded' end
end

-- Jobs with no priority run before all others, so once names are in use they must rank as normal.
local function note_named_priority(q, plan)
  if plan.named and not q.bands and not q.default_priority then
    q.default_priority = NORMAL_PRIORITY
    call('HSET', q.base .. 'meta', 'ext.defaultPriority', q.default_priority)
  end
end

local function choose_priority(q, plan)
  if q.bands then return next_in_band(q, bands_of(q)[plan.band or ''] or q.last_band) end
  return plan.priority or not plan.lifo and q.default_priority and tonumber(q.default_priority) or 0
end
