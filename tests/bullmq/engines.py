"""Our engine and BullMQ's behind one call, `play(message)`.

A message is a command, or one of a worker's steps: claim, complete or fail, or else addFlow,
updateData or cancel.
"""

from queuecore import ops
from queuecore.commands import run_command, to_payload
from queuecore.errors import QueueError
from queuecore.model.backoff import backoff_ms
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from tests.support.node import NodeError

REFUSED = "refused"
LEASE_MS = 600_000


class Ours:
    def __init__(self, queue):
        self.queue = queue
        self.claimed = {}

    def play(self, message):
        try:
            if step := getattr(self, message["cmd"], None):
                return step(message)
            return ops.run(self.queue, run_command, message)["payload"]
        except QueueError as error:
            self.error = error
            return REFUSED

    def claim(self, message):
        for job in ops.run(self.queue, exchange, [], 1, LEASE_MS, "ours").jobs:
            self.claimed[job.id] = job
            return to_payload(ops.ref(self.queue), job)
        return None

    def complete(self, message):
        return self._finish(outcomes.completed(self.claimed[message["jobId"]], message["result"]))

    def fail(self, message):
        job, reason = self.claimed[message["jobId"]], message["reason"]
        made = job.attempts_made + 1
        retries = message["retry"] and made < job.attempts
        wait = backoff_ms(job.opts.get("backoff"), made) if retries else None
        return self._finish(outcomes.failed(job, reason, reason, wait))

    def updateData(self, message):
        self.queue.update_data(message["jobId"], message["data"])

    def cancel(self, message):
        self.queue.cancel_job(message["jobId"])

    def addFlow(self, message):
        self.queue.add_flow(message["tree"])

    def _finish(self, finish):
        return (
            REFUSED
            if ops.run(self.queue, exchange, [finish], 0, LEASE_MS, "ours").refused
            else None
        )


# Commands that are Queue methods of the same name, with their arguments in order.
POSITIONAL = {
    "add": ("jobName", "jobData", "jobopts"),
    "addBulk": ("payload",),
    "getJob": ("jobId",),
    "getJobs": ("types", "start", "end", "asc"),
    "getJobState": ("jobId",),
    "retryJobs": ("opts",),
    "getDelayed": ("start", "end"),
    "getPrioritized": ("start", "end"),
    "getCountsPerPriority": ("priorities",),
    "getDeduplicationJobId": ("deduplicationId",),
    "removeDeduplicationKey": ("deduplicationId",),
    "upsertJobScheduler": ("schedulerId", "repeat", "template"),
    "getJobScheduler": ("schedulerId",),
    "removeJobScheduler": ("schedulerId",),
    "drain": ("delayed",),
    "clean": ("grace", "limit", "state"),
    "setGlobalConcurrency": ("concurrency",),
    "setGlobalRateLimit": ("max", "duration"),
    "rateLimit": ("duration",),
    "addJobLog": ("jobId", "logRow", "keepLogs"),
    "getJobLogs": ("jobId", "start", "end", "asc"),
}
ANSWER_TRUE = ("retryJobs", "promoteJobs", "pause", "resume", "drain", "rateLimit")


class Theirs:
    def __init__(self, node, name, **options):
        self.queue = node.queue(name, **options)
        self.flows = node.flows

    def play(self, message):
        try:
            result = self._call(message["cmd"], message)
        except NodeError as error:
            self.error = error
            return REFUSED
        return True if message["cmd"] in ANSWER_TRUE else result

    def _call(self, name, message):
        queue, job_id = self.queue, message.get("jobId")
        match name:
            case "claim":
                return queue.claim(lockDuration=LEASE_MS)
            case "complete":
                return queue.complete(job_id, message["result"])
            case "fail":
                return queue.fail(job_id, message["reason"], message["retry"])
            case "addFlow":
                self.flows.add(self._placed(message["tree"]))
                return None
            case "removeJob" | "cancel":
                return queue.remove(job_id)
            case "retryJob":
                queue.job(job_id).retry(message["state"])
            case "updateData":
                queue.job(job_id).updateData(message["data"])
            case "promoteJob":
                queue.job(job_id).promote()
            case "changeDelay":
                queue.job(job_id).changeDelay(message["delay"])
            case "changePriority":
                queue.job(job_id).changePriority(
                    {key: message[key] for key in ("priority", "lifo")}
                )
            case _:
                arguments = [message[key] for key in POSITIONAL.get(name, ()) if key in message]
                return getattr(queue, name)(*arguments)
        return queue.getJob(job_id)

    def _placed(self, tree):
        children = [self._placed(child) for child in tree.get("children", [])]
        return {**tree, "queueName": self.queue.name, "children": children}


class Alternating:
    """Gives each step to either engine, on one queue. A job is finished by its claimer."""

    def __init__(self, rng, *engines):
        self.rng = rng
        self.engines = engines
        self.holders = {}

    def play(self, message):
        finishes = message["cmd"] in ("complete", "fail")
        self.last = self.holders[message["jobId"]] if finishes else self.rng.choice(self.engines)
        result = self.last.play(message)
        if message["cmd"] == "claim" and result:
            self.holders[result["id"]] = self.last
        return result
