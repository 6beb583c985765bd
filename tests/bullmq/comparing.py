"""Results, events and stored keys, less what must differ between two runs: times and tokens."""

import json

from tests.bullmq.moves import HOUR

TIMES = ("timestamp", "processedOn", "finishedOn")
# Wake-up hints, tie-break counters and the stall check's notes are no part of a queue's content.
WORKING_KEYS = ("marker", "pc", "stalled", "stalled-check")


def comparable_opts(opts):
    if "repeat" not in opts:
        return opts
    # A scheduler's run. We spell out `attempts` and `offset`, which BullMQ leaves out.
    repeat = {**opts["repeat"], "offset": None}
    return {"attempts": 0, **opts, "repeat": repeat, "timestamp": None, "delay": None}


def comparable_job(job, stored):
    """`stored` is false for the answer to an add, which BullMQ builds from the input."""
    if not stored:
        return {name: job.get(name) for name in ("id", "name", "data", "queueQualifiedName")}
    job = job | dict.fromkeys(("token", "processedBy", "delay"))
    job |= {name: name in job for name in TIMES}
    job |= {"stacktrace": len(job["stacktrace"]), "opts": comparable_opts(job["opts"])}
    return job


def comparable_result(command, result):
    if isinstance(result, list):
        items = [comparable_result(command, item) for item in result]
        return sorted(items) if command == "clean" else items
    if isinstance(result, dict) and "queueQualifiedName" in result:
        return comparable_job(result, command not in ("add", "addBulk", "upsertJobScheduler"))
    if command == "getRateLimitTtl" and result > 0:
        return round(result / HOUR)
    return result


def comparable_events(entries, began):
    events = [dict(fields) for _, fields in entries]
    for event in events:
        if event.get("prev") == "paused":
            event["prev"] = "wait"  # BullMQ 5 names the list that a removed job was in.
        if "delay" in event:
            event["delay"] = round((int(event["delay"]) - began) / HOUR)
    removed = sorted(event["jobId"] for event in events if event["event"] == "removed")
    if len(removed) > 1:
        # A tree: BullMQ removes the leaves first, and releases each parent before removing it.
        return [removed, *(event for event in events if event.get("jobId") not in removed)]
    # BullMQ does not guarantee `drained`, and reports a clean that removed nothing.
    return [event for event in events if event["event"] != "drained" and event.get("count") != "0"]


def comparable_keys(stored, began):
    keys = {}
    for tail, value in stored.keys.items():
        if tail in WORKING_KEYS or tail.startswith(("ext:", "metrics:")):
            continue
        keys[tail] = _comparable_value(tail, value, stored, began)
        if tail in stored.expiring:
            keys[f"{tail} expires"] = True
    return keys


def _comparable_value(tail, value, stored, began):
    if tail.endswith(":lock"):
        return "held"
    if tail == "prioritized":
        return [(job_id, int(score) >> 32) for job_id, score in value.items()]
    if tail == "delayed":
        return [(i, round((float(score) / 4096 - began) / HOUR)) for i, score in value.items()]
    if tail in ("completed", "failed"):
        return list(value)
    if tail == "waiting-children" or tail.endswith(":unsuccessful"):
        return sorted(value)
    if not isinstance(value, dict):
        return value
    fields = {name: text for name, text in value.items() if not name.startswith("ext.")}
    for name in fields.keys() & {"data", "opts", "parent", "returnvalue", "stacktrace"}:
        fields[name] = json.loads(fields[name])
    if tail in stored.jobs:
        fields |= {name: name in fields for name in TIMES}
        fields |= {"stacktrace": len(fields.get("stacktrace", ())), "pb": None}
        fields["opts"] = comparable_opts(fields["opts"])
        # A run's delay depends on the moment of its making. promoteJobs leaves BullMQ's stale.
        if "rjk" in fields or tail not in stored.ids("delayed", "waiting-children"):
            del fields["delay"]
    return fields
