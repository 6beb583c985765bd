"""The steps that a duel leaves out, since our engine departs from BullMQ there on purpose.

docs/bullmq.md has the list in words, and test_differences.py shows both sides of each.
"""


def differs_on_purpose(message, stored):
    job_id, ready = message.get("jobId"), stored.ids("waiting", "prioritized")
    ready_runs = [run for run in stored.next_runs() if run in ready]
    own_run_is_ready = any(
        run.startswith(f"repeat:{message.get('schedulerId')}:") for run in ready_runs
    )
    match message["cmd"]:
        case "promoteJobs":
            return has_priority(stored, stored.ids("delayed"))
        case "retryJobs":
            return has_priority(stored, stored.ids(message["opts"]["state"]))
        case "rateLimit":
            return "max" not in stored.keys["meta"]
        case "removeGlobalRateLimit":
            return int(stored.keys.get("limiter", 0)) > 2**50
        case "changeDelay":
            return job_id in stored.next_runs()
        case "upsertJobScheduler":
            old = stored.keys.get(f"repeat:{message['schedulerId']}", {})
            moves_only_the_start = old.get("every") == str(message["repeat"].get("every"))
            return moves_only_the_start or (own_run_is_ready and "paused" in stored.keys["meta"])
        case "fail":
            parents = released_by(stored, [job_id])
            return "fpof" in stored.opts(job_id) and any(has_delay(stored, p) for p in parents)
        case "removeJobScheduler":
            return own_run_is_ready
        case "drain":
            return bool(ready_runs)
        case "clean":
            return any(released_by(stored, stored.ids(message["state"])))
        case "removeJob":
            if job_id in stored.next_runs() and job_id in stored.ids("active"):
                return True  # Both keep the job: BullMQ throws, and we answer 0.
            parents = list(released_by(stored, [job_id]))
            return has_priority(stored, parents) or any(has_delay(stored, p) for p in parents)
    return False


def has_priority(stored, ids):
    return any(stored.jobs[job_id]["priority"] != "0" for job_id in ids)


def released_by(stored, ids):
    """The parents that wait for one of these jobs."""
    for job_id in ids:
        parent = stored.jobs.get(job_id, {}).get("parentKey", "").removeprefix(stored.base)
        if stored.base + job_id in stored.keys.get(f"{parent}:dependencies", ()):
            yield parent


def has_delay(stored, job_id):
    return stored.jobs[job_id]["delay"] != "0"


def differs_from_v5(message, stored):
    """Where BullMQ 5 and 6 differ, we follow 6, except in how a queue is paused."""
    match message["cmd"]:
        case "retryJob":
            return message["jobId"] in stored.jobs and has_priority(stored, [message["jobId"]])
        case "getJobCounts":
            return True
        case "getJobs":
            return "paused" in stored.keys
    return differs_on_purpose(message, stored)
