"""What a soak samples. Processes are read from Linux's /proc."""

import os
import re
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path


def _family(pid):
    found = [pid]
    for one in found:
        for children in Path(f"/proc/{one}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def of_process(name, pid):
    """With its descendants. Memory is what they have allocated, and not their mapped files."""
    sizes = Counter()
    for one in _family(pid):
        with suppress(OSError, KeyError):  # It may have just ended.
            lines = Path(f"/proc/{one}/status").read_text().splitlines()
            status = dict(line.split(":", 1) for line in lines)
            sizes[f"KiB of {name}"] += int(status["RssAnon"].split()[0])
            sizes[f"threads of {name}"] += int(status["Threads"])
            sizes[f"descriptors of {name}"] += len(os.listdir(f"/proc/{one}/fd"))
    return sizes


def cpu_seconds(pid):
    ticks = 0
    for one in _family(pid):
        with suppress(OSError):
            fields = Path(f"/proc/{one}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def of_sql(path):
    with closing(sqlite3.connect(path, timeout=60)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            f"rows of {table}": database.execute(f'SELECT COUNT(*) FROM "{table}"').fetchone()[0]
            for (table,) in tables
        }


def of_redis(client):
    """Our own keys are summed by kind, over all queues and groups."""
    sizes = Counter({"keys of Redis": client.dbsize()})
    for key in client.scan_iter("*:ext:*", count=1000):
        kind = re.sub(r"^(once|staged|ended|line|ranks|places|kept|name)-.*", r"\1", _tail(key))
        sizes[f"bytes of ext:{kind}"] += client.memory_usage(key, samples=0) or 0
    for kind in ("meta", "de"):
        for key in client.scan_iter(f"*:{kind}", count=1000):
            sizes[f"bytes of {kind}"] += client.memory_usage(key, samples=0) or 0
    return sizes


def _tail(key):
    return key.partition(":ext:")[2]
