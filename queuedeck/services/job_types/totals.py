"""A queue's attempts since counting began, for the names that have their own series in /metrics.

A name that loses its place is dropped and not added to OTHER, whose counters would then jump.
"""

from queuecore.model.attempt_stats import MAX_NAME_LENGTH, OTHER, AttemptStats, ByName, cap_names
from queuedeck.conf import get_config
from queuedeck.models.job_types import AttemptWindow
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types.window import StoredStats

IDLE_SECONDS = 2 * 86400  # Longer than a day, so that a daily job keeps its place.
_SEEN = 8  # Where a name's row has the Unix seconds of its last attempt, after its stats.


def with_more(queue: str, totals: str, found: ByName, now: int) -> str:
    stored, limit = StoredStats(totals), get_config().max_metric_names
    capped = cap_names(found, set(stored.rows), limit)
    left_out = [n for n in found.keys() - capped.keys() if len(n) <= MAX_NAME_LENGTH]
    if left_out and (replacements := _replacements(queue, stored, found, left_out, now)):
        # The order of the names decides which of them stay if the limit is halved.
        stored.rows = {
            replacements.get(name, name): AttemptStats().dump() if name in replacements else row
            for name, row in stored.rows.items()
        }
        capped = cap_names(found, set(stored.rows), limit)
    for name, stats in capped.items():
        stored.merge(name, stats)
    for row in stored.rows.values():  # A row that was just written has no time.
        row[_SEEN:] = row[_SEEN:] or [now]
    return str(stored)


def _replacements(
    queue: str, stored: StoredStats, found: ByName, left_out: list[str], now: int
) -> dict[str, str]:
    """Who takes the place of each name that is idle, or has had fewer attempts in all its time.

    A name with an id in it is then replaced by a busier name, but not by the next id.
    """
    hour = AttemptWindow.objects.filter(queue=queue, step=PERIODS["hour"].step)
    recent = StoredStats(hour.values_list("stats", flat=True).first() or "")

    def weight(name: str) -> int:
        (seen,) = stored.rows[name][_SEEN:] or [now]
        is_idle = seen < now - IDLE_SECONDS
        return 0 if is_idle else max(stored.get(name).total, recent.get(name).total)

    lately = {name: found[name].total + recent.get(name).total for name in sorted(left_out)}
    weakest = sorted((n for n in stored.rows if n != OTHER and n not in found), key=weight)
    pairs = zip(weakest, sorted(lately, key=lately.__getitem__, reverse=True), strict=False)
    return {old: new for old, new in pairs if weight(old) < lately[new]}
