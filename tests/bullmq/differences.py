"""The steps that a duel leaves out, since our engine departs from BullMQ there on purpose.

docs/reference/bullmq-differences.md lists them, and test_differences.py shows both sides.
"""

CLAIMABLE = ("waiting", "prioritized", "delayed")


def differs_on_purpose(message, stored):
    job_id, meta = message.get("jobId"), stored.keys.get("meta", {})
    ready_runs = set(stored.next_runs()) & set(stored.ids("waiting", "prioritized"))
    scheduler = f"repeat:{message.get('schedulerId')}"
    own_run_is_ready = any(run.startswith(f"{scheduler}:") for run in ready_runs)
    match message["cmd"]:
        case "promoteJobs":
            return any_has(stored, stored.ids("delayed"), "priority")
        case "retryJobs":
            ids = stored.ids(message["opts"]["state"])
            return any_has(stored, ids, "priority") or any(retry_differs(stored, i) for i in ids)
        case "retryJob":
            return retry_differs(stored, job_id)
        case "rateLimit":
            return "max" not in meta
        case "setGlobalRateLimit" | "removeGlobalRateLimit":
            return "limiter" in stored.keys
        case "claim":
            return "max" in meta and any_has(stored, stored.ids(*CLAIMABLE), "defa")
        case "changeDelay":
            return job_id in stored.next_runs()
        case "upsertJobScheduler":
            old_interval = stored.keys.get(scheduler, {}).get("every")
            moves_only_the_start = old_interval == str(message["repeat"].get("every"))
            return moves_only_the_start or (own_run_is_ready and "paused" in meta)
        case "removeJobScheduler":
            return own_run_is_ready
        case "drain":
            drained = stored.ids(*CLAIMABLE[: 3 if message.get("delayed") else 2])
            return bool(ready_runs or waiting_parents(stored, drained))
        case "clean":
            ids = stored.ids(message["state"])
            limit_meets_a_run = message["limit"] and set(ids) & set(stored.next_runs())
            return bool(limit_meets_a_run or waiting_parents(stored, ids))
        case "removeJob":
            # Both keep a scheduler's newest run while it runs: BullMQ throws, and we answer 0.
            is_running_run = job_id in stored.next_runs() and job_id in stored.ids("active")
            parents = waiting_parents(stored, [job_id])
            has_failed_its_parent = bool(failed_parents(stored, job_id))
            return (
                is_running_run
                or has_failed_its_parent
                or any_has(stored, parents, "priority", "delay")
            )
        case "complete":
            return starts_a_held_job_wrongly(stored, job_id)
        case "fail":
            parents = waiting_parents(stored, [job_id]) if "fpof" in stored.opts(job_id) else []
            return (
                any_has(stored, parents, "delay")
                or starts_a_held_job_wrongly(stored, job_id)
                or retention_takes_a_needed_child(stored, job_id)
            )
    return False


def differs_from_v5(message, stored):
    """Where BullMQ 5 and 6 differ, we follow 6, except in how a queue is paused."""
    match message["cmd"]:
        case "retryJob" if any_has(stored, stored.jobs.keys() & {message["jobId"]}, "priority"):
            return True
        case "getJobCounts":
            return True
        case "getJobs" | "clean" if "paused" in stored.keys:
            return True
    return differs_on_purpose(message, stored)


def any_has(stored, ids, *fields):
    return any(stored.jobs[job_id].get(field, "0") != "0" for job_id in ids for field in fields)


def retry_differs(stored, job_id):
    """It takes its deduplication id back, waits for children, or makes its parent wait again."""
    job = stored.jobs.get(job_id, {})
    parent = job.get("parentKey", "").removeprefix(stored.base)
    needs_children = {f"{job_id}:dependencies", f"{job_id}:unsuccessful"} & stored.keys.keys()
    # A parent in the child's own state is retried with it by retryJobs.
    unblocked = stored.ids(*CLAIMABLE, "completed" if "returnvalue" in job else "failed")
    return "deid" in job or bool(needs_children) or parent in unblocked


def failed_parents(stored, job_id):
    return [
        i for i in stored.jobs if stored.base + job_id in stored.keys.get(f"{i}:unsuccessful", ())
    ]


def retention_takes_a_needed_child(stored, job_id):
    """Or might: as this job fails, its option can delete it, or any other that has failed."""
    has_option = stored.opts(job_id).get("removeOnFail", False) is not False
    return has_option and bool(waiting_parents(stored, [job_id, *stored.ids("failed")]))


def waiting_parents(stored, ids):
    """The parents that wait for one of these jobs."""
    keys = {stored.base + job_id for job_id in ids}
    return [i for i in stored.jobs if keys.intersection(stored.keys.get(f"{i}:dependencies", ()))]


def starts_a_held_job_wrongly(stored, job_id):
    """BullMQ would start it while another job owns its key, or over a job with the same id."""
    name = stored.jobs[job_id].get("deid")
    held = stored.keys.get(f"dn:{name}")
    if not held:
        return False
    return stored.keys.get(f"de:{name}", job_id) != job_id or held["jid"] in stored.jobs
