"""Runs light traffic with every feature on, and fails if anything grows past its retention."""

import argparse
import json
import re
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.chaos.command import positive, run_in_scratch
from tests.chaos.soak import measures
from tests.chaos.soak.growth import judge
from tests.chaos.soak.visitor import Visitor
from tests.chaos.stage import Process
from tests.queuedeck.site.programs import QUEUEDECK, run
from tests.support import wait_until
from tests.support.redis_server import RedisServer

STEP_SECONDS, STEPS_PER_SAMPLE = 2, 5
CONFIG = """
redis_url = "{redis}"
middleware = ["tests.chaos.soak.middleware.tracing", "tests.chaos.soak.middleware.Tenancy"]
alert_channels = {{ops = "json://127.0.0.1:{port}/"}}
"""


class AlertChannel(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.messages += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments): ...


class Soak(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, self.processes = directory, {}
        self._variables = {
            "QUEUEDECK_DATA_DIR": directory / "site",
            "QUEUEDECK_CONFIG": directory / "queuedeck.toml",
            "DJANGO_SETTINGS_MODULE": "queuedeck.site.settings",
        }

    def build(self):
        self.redis = self.enter_context(RedisServer())
        self.channel = self.enter_context(HTTPServer(("127.0.0.1", 0), AlertChannel))
        self.channel.messages = 0
        threading.Thread(target=self.channel.serve_forever, daemon=True).start()
        self.callback(self.channel.shutdown)
        config = CONFIG.format(redis=self.redis.url, port=self.channel.server_port)
        self._variables["QUEUEDECK_CONFIG"].write_text(config)

        self._start("site", *QUEUEDECK, "serve", "--port", 0)
        log = self.directory / "site.log"
        link = wait_until(lambda: re.search(r"http\S+login/\S+\n", log.read_text()), 180, 0.5)
        for name in ("worker-1", "worker-2"):
            self._start(name, *QUEUEDECK, "worker", "tests.chaos.soak.project")
        self._start("producer", sys.executable, "-m", "tests.chaos.soak.traffic")
        token = run(*QUEUEDECK, "token", "admin", **self._variables).stdout.strip()
        self.client = self.enter_context(self.redis.client(socket_timeout=60))
        wait_until(lambda: self.client.exists("bull:events:completed"), 180, 0.5)
        self.visitor = self.enter_context(Visitor(link[0].strip(), token))

    def sample(self):
        sizes = measures.of_sql(self.directory / "site" / "queuedeck.sqlite3")
        sizes |= measures.of_redis(self.client)
        for name, process in self.processes.items():
            assert not process.has_ended, f"The {name} has ended."
            sizes |= measures.of_process(name, process.pid)
        return sizes

    def cpu_seconds(self):
        pids = {name: process.pid for name, process in self.processes.items()}
        pids["Redis"] = self.redis.process.pid
        return Counter({name: measures.cpu_seconds(pid) for name, pid in pids.items()})

    def _start(self, name, *command):
        log = self.directory / f"{name}.log"
        self.processes[name] = Process(log, *command, **self._variables).start()
        self.callback(self.processes[name].end)


def soak(directory, minutes):
    samples, answers = [], Counter()
    with Soak(directory) as stage, (directory / "samples.jsonl").open("w") as file:
        stage.build()
        began, spent = time.monotonic(), stage.cpu_seconds()
        while (seconds := time.monotonic() - began) < minutes * 60:
            samples.append(stage.sample())
            print(json.dumps(samples[-1]), file=file, flush=True)
            for _ in range(STEPS_PER_SAMPLE):
                time.sleep(STEP_SECONDS)
                answers[stage.visitor.step()] += 1
        spent = stage.cpu_seconds() - spent
        jobs = sum(int(stage.client.get(key)) for key in stage.client.scan_iter("bull:*:id"))

    print(f"{jobs:,} jobs, {answers.total():,} pages, {stage.channel.messages} alert messages.")
    print("Of one core:", ", ".join(f"{name} {n / seconds:.1%}" for name, n in spent.items()), "\n")
    growths = list(judge(samples, minutes))
    for one in growths:
        if one.after != one.before or not one.name.startswith("rows"):
            levels = f"{one.before:,.0f} to {one.after:,.0f}, of +{one.allowed:,.0f} allowed"
            print(
                "held" if one.is_explained else "GREW",
                f"{one.name}: {levels}",
                one.reason,
                sep="  ",
            )
    refused = {answer: count for answer, count in answers.items() if answer[1] != 200}
    for (page, status), count in refused.items():
        print(f"FAILED  /{page} answered {status}, {count} times")
    return not refused and all(one.is_explained for one in growths)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.soak", description=__doc__)
    parser.add_argument(
        "--minutes",
        type=positive,
        default=30,
        help="30. In a shorter run, caches are still filling.",
    )
    return run_in_scratch(soak, **vars(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
