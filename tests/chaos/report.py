"""A run's figures."""

from collections import Counter

from tests.chaos.checker import RATE_SPANS
from tests.chaos.workload import CONCURRENCY, RATE_MAX, RATE_WINDOW_MS


def figures(evidence):
    """Counts by heading and name."""
    ledger, starts = evidence.ledger, evidence.starts
    calm = ledger["calm"][0]["at"]
    actions = Counter()
    for entry in ledger["acted"]:
        actions[entry["action"]] += len(entry["ids"]) * (entry["outcome"] == "done")
    stored = {job.key for job in evidence.jobs.values()}
    doubtful = [told["key"] for _, told in evidence.added("in doubt")]
    ended = (
        item for item in evidence.jobs.items() if item[1].states in (["completed"], ["failed"])
    )
    peaks = {f"at once (limit {CONCURRENCY})": evidence.peak_concurrency()}
    peaks["at once in a group (limit 2)"] = evidence.peak_concurrency("tenants", "capped")
    for windows in RATE_SPANS:
        span = f"in {windows * RATE_WINDOW_MS} ms (bound {RATE_MAX * (windows + 1)})"
        peaks[span] = evidence.peak_starts(windows)
    return {
        "Adds": {
            "acknowledged": len(evidence.added("stored")),
            "refused": len(evidence.added("refused")),
            "in doubt": len(doubtful),
            "in doubt and stored": len(stored.intersection(doubtful)),
        },
        "Faults": Counter(entry["name"] for entry in ledger["fault"]),
        "Handlers": Counter(told["does"] for _, told in evidence.added("stored") if "does" in told),
        "Replies": {"dropped": sum(entry["dropped"] for entry in ledger["calm"])},
        "Operator": actions,
        "Runs by worker": Counter(start["worker"] for start in ledger["started"]),
        "Runs": {
            "started while the faults lasted": sum(s["at"] < calm for s in ledger["started"]),
            "that a failover may have undone": len(ledger["undone"]),
            "scheduled": sum(name[0] == "ticks" for name in starts),
            "repeated after a lost lease": sum(
                max(len(starts.get(name, ())) - job.attempts, 0) for name, job in ended
            ),
        },
        "Bulk retry": {
            name: entry[name] for entry in ledger["operation"] for name in ("changed", "skipped")
        },
        "Most jobs started": peaks,
        "Final states": Counter("+".join(job.states) for job in evidence.jobs.values()),
    }
