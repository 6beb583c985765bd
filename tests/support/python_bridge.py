"""Runs BullMQ's Python client for the tests, and speaks as tests/node/bridge.js does.

It runs in that client's own environment, so it imports nothing of this project.
"""

import asyncio
import json
import sys
import uuid

import bullmq


class Bridge:
    def __init__(self):
        self.opened = {}  # Everything that one test opened. `close` ends it.
        self.claimed = {}
        self.records = {}

    def _once(self, key, create):
        text = json.dumps(key)
        if text not in self.opened:
            self.opened[text] = create()
        return self.opened[text]

    def _queue(self, at):
        return self._once(["queue", at], lambda: bullmq.Queue(at["queue"], settings(at)))

    async def queue(self, at, method, args):
        if method == "getJob":
            return await bullmq.Job.fromId(self._queue(at), *args)
        return await getattr(self._queue(at), method)(*args)

    async def job(self, at, id, method, args):
        job = await bullmq.Job.fromId(self._queue(at), id)
        return await getattr(job, method)(*args)

    async def flow(self, at, method, args):
        flows = self._once(["flow", at], lambda: bullmq.FlowProducer(at["url"], settings(at)))
        return await getattr(flows, method)(*args)

    async def claim(self, at, options):
        token, all_options = uuid.uuid4().hex, {**settings(at), "autorun": False, **options}
        worker = self._once(["manual", at], lambda: bullmq.Worker(at["queue"], None, all_options))
        job = await worker.moveToActive(token)
        if job:
            self.claimed[at["url"], job.id] = job, token
        return job

    async def complete(self, at, id, result):
        job, token = self.claimed[at["url"], id]
        await job.moveToCompleted(result, token, False)

    async def fail(self, at, id, reason, retry):
        job, token = self.claimed[at["url"], id]
        error = Exception(reason) if retry else bullmq.UnrecoverableError(reason)
        await job.moveToFailed(error, token, False)

    async def startWorker(self, at, behaviour, options):
        """Only the behaviours "echo" and "hold"."""
        handle, gate = uuid.uuid4().hex, asyncio.Event()
        record = {"runs": [], "errors": []}

        async def run(job, token):
            # Logging takes a connection from the worker's pool.
            await asyncio.gather(job.log("one"), job.log("two"))
            record["runs"].append({"id": job.id, "name": job.name, "data": job.data})
            if behaviour == "hold":
                await gate.wait()
            return job.data

        self.opened[handle] = bullmq.Worker(at["queue"], run, settings(at) | options)
        self.records[handle] = record, gate
        return handle

    async def workerRecord(self, handle):
        return self.records[handle][0]

    async def releaseWorker(self, handle):
        self.records[handle][1].set()

    async def close(self):
        things, self.opened = self.opened.values(), {}
        closing = [t.close(True) if isinstance(t, bullmq.Worker) else t.close() for t in things]
        await asyncio.gather(*closing, return_exceptions=True)


def settings(at):
    return {"connection": at["url"], "prefix": at["prefix"]}


def describe(job):
    return {name: getattr(job, name) for name in ("id", "name", "data", "queueQualifiedName")}


async def main():
    bridge, replies = Bridge(), sys.stdout
    sys.stdout = sys.stderr  # The client prints its errors.
    while line := await asyncio.to_thread(sys.stdin.readline):
        request = json.loads(line)
        try:
            reply = {"result": await getattr(bridge, request.pop("op"))(**request)}
        except Exception as error:
            reply = {"error": repr(error)}
        print(json.dumps(reply, default=describe), file=replies, flush=True)


asyncio.run(main())
