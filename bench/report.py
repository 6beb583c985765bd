"""Collects the runs of each row, and prints medians, spread and ratios as a Markdown table."""

from dataclasses import dataclass, field
from statistics import median


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(runs, unit):
    middle = f"{_number(median(runs))} {unit}"
    return f"{middle} ({_number(min(runs))}–{_number(max(runs))})" if len(runs) > 1 else middle


@dataclass
class Row:
    """`target` is how many times better than the peer we aim to be; `most` is a plain bound."""

    title: str
    unit: str
    target: float | None = None
    most: float | None = None
    # Runs by variant, such as a concurrency. Each side is judged by its best variant.
    ours: dict = field(default_factory=dict)
    peer: dict = field(default_factory=dict)

    def add(self, side, value, variant=""):
        getattr(self, side).setdefault(variant, []).append(value)

    def best(self, side):
        variants = getattr(self, side)
        pick = max if self.unit.endswith("/s") else min
        return pick(variants, key=lambda variant: median(variants[variant]))

    def _cell(self, side):
        if not getattr(self, side):
            return ""
        variant = self.best(side)
        return ", ".join(filter(None, [_spread(getattr(self, side)[variant], self.unit), variant]))

    def line(self):
        ours, ratio, verdict = median(self.ours[self.best("ours")]), "", ""
        if self.peer:
            peer = median(self.peer[self.best("peer")])
            times = ours / peer if self.unit.endswith("/s") else peer / ours
            ratio = f"{times:.2f}x"
            if self.target:
                verdict = f"{self.target:.3g}x: {'met' if times >= self.target else 'missed'}"
        if self.most is not None:
            worst = max(self.ours[self.best("ours")])
            verdict = f"{self.most:g} {self.unit}: {'met' if worst <= self.most else 'missed'}"
        cells = (self.title, self._cell("ours"), self._cell("peer"), ratio, verdict)
        return f"| {' | '.join(cells)} |"


@dataclass
class Grid:
    """Figures with no peer: a row for each piece of work, and a column for each size."""

    cells: dict = field(default_factory=dict)

    def add(self, title, column, value):
        self.cells.setdefault(title, {}).setdefault(column, []).append(value)

    def lines(self):
        columns = list(dict.fromkeys(column for row in self.cells.values() for column in row))
        yield f"| Work | {' | '.join(columns)} |"
        yield "|---" * (len(columns) + 1) + "|"
        for title, row in self.cells.items():
            values = (_number(median(row[column])) if column in row else "" for column in columns)
            yield f"| {title} | {' | '.join(values)} |"


def print_table(table):
    """A Grid, or a list of rows."""
    header = ["| Work | Queuedeck | Peer | Times better | Target |", "|---|---|---|---|---|"]
    lines = table.lines() if isinstance(table, Grid) else header + [row.line() for row in table]
    print(*lines, sep="\n", flush=True)
