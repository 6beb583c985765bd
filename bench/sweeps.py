"""Actions on a whole state, beside Node BullMQ."""

from bench.report import Row
from bench.throughput import sides

SWEEPS = (
    ("retry", "failed", 100_000, "Retry {:,} failed jobs"),
    ("clean", "completed", 1_000_000, "Clean {:,} completed jobs"),
    ("drain", "waiting", 1_000_000, "Drain {:,} waiting jobs"),
)


def measure(stage, runs, size):
    rows, longest = [], Row("Longest Redis call in these", "ms", most=25)
    worst = {"ours": 0, "peer": 0}
    for scenario, state, full_size, title in SWEEPS:
        jobs = size(full_size)
        rows.append(Row(title.format(jobs), "s", target=1))
        for _ in range(runs):
            for side, contender in sides().items():
                stage.clear()
                stage.fill(jobs, state)
                stage.longest_call_ms()
                rows[-1].add(side, stage.play(contender, scenario, jobs=jobs)["seconds"])
                worst[side] = max(worst[side], stage.longest_call_ms())
                stage.expect(**({"waiting": jobs} if scenario == "retry" else {}))
    for side, ms in worst.items():
        longest.add(side, ms)
    return [*rows, longest]
