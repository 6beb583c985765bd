"""Takes out of the evidence what a failover may undo, so that every check can stay as it is.

unreplicated  since   (from then until `at`, the primary that died had no replica)

Adds and signals wait for the replica, so none that was acknowledged is excused. A claim, a step or
an operator's action is excused only if Redis may have taken it within such a span.
"""

from collections import defaultdict

from tests.chaos.checker import Evidence


def without_undone(evidence):
    ledger = defaultdict(list, evidence.ledger)

    def is_at_risk(began, ended):
        return any(
            began <= span["at"] and ended >= span["since"] for span in ledger["unreplicated"]
        )

    def is_undone(name, start):
        """The job's later history shows that Redis may have forgotten this claim."""
        job, others = evidence.jobs.get(name), evidence.starts[name]
        repeated = any(other["claimed"] > start["claimed"] for other in others)
        # The id of a job whose add was undone is given out again.
        is_gone = job is None or job.key != start.get("key", job.key)
        is_forgotten = repeated or is_gone or job.claims < start["run"]
        return is_forgotten and is_at_risk(start["claimed"], start["at"])

    ledger["started"], ledger["undone"] = [], []
    for name, starts in evidence.starts.items():
        for start in starts:
            ledger["undone" if is_undone(name, start) else "started"].append(start)
    # A forgotten claim's handler runs on, perhaps beside the next one.
    rerun = {(start["queue"], start["id"]) for start in ledger["undone"]}
    ledger["overlapped"] = [e for e in ledger["overlapped"] if (e["queue"], e["id"]) not in rerun]
    ledger["ended"] = sorted(ledger["ended"], key=lambda entry: entry["at"])
    ledger["acted"] = [
        {**entry, "outcome": "in doubt"} if is_at_risk(entry["began"], entry["at"]) else entry
        for entry in ledger["acted"]
    ]
    last = {(e["id"], e["step"]): e for e in sorted(ledger["recalled"], key=lambda e: e["at"])}
    ledger["recalled"] = [
        entry
        for entry in ledger["recalled"]
        if entry is last[entry["id"], entry["step"]]
        or not is_at_risk(entry["claimed"], entry["at"])
    ]
    return Evidence(ledger, evidence.jobs)
