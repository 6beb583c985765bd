"""Durations in bins of growing width, which can be added up and still give percentiles."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

# Each bin is a tenth wider than the last, so a percentile is within 5% of the true value.
_GROWTH = 1.1
_LOG_GROWTH = math.log(_GROWTH)


class Histogram:
    def __init__(self, text: str = "") -> None:
        numbers = map(int, text.replace(":", " ").split())
        self._bins = dict(zip(numbers, numbers, strict=True)) if text else {}

    def __str__(self) -> str:
        return " ".join([f"{index}:{count}" for index, count in self._bins.items()])

    def add(self, durations_ms: Sequence[int], weight: int = 1) -> None:
        """Count each duration `weight` times: a sample stands for the jobs that were not read."""
        for ms in durations_ms:
            self.add_one(ms, weight)

    def add_one(self, ms: int, weight: int) -> None:
        index = 1 + round(math.log(ms) / _LOG_GROWTH) if ms >= 1 else 0
        self._bins[index] = self._bins.get(index, 0) + weight

    def merge(self, other: "Histogram", sign: int = 1) -> None:
        """With a sign of -1, it takes away what was merged before."""
        bins = self._bins
        if not bins and sign == 1:
            bins.update(other._bins)
            return
        for index, count in other._bins.items():
            if (total := bins.get(index, 0) + sign * count) > 0:
                bins[index] = total
            else:
                bins.pop(index, None)

    def counts_up_to(self, limits_ms: Sequence[float]) -> list[int]:
        """How many durations were within each of these rising limits, and then how many in all."""
        counts = [0] * (len(limits_ms) + 1)
        for index, count in self._bins.items():
            counts[bisect_left(limits_ms, _middle_of(index))] += count
        return list(accumulate(counts))

    def percentile(self, percent: int) -> float | None:
        """In ms, or None if nothing was measured."""
        return self.percentiles(percent)[0]

    def percentiles(self, *percents: int) -> list[float | None]:
        if not (indexes := sorted(self._bins)):
            return [None] * len(percents)
        sums = list(accumulate(map(self._bins.__getitem__, indexes)))
        return [_middle_of(indexes[bisect_left(sums, sums[-1] * part / 100)]) for part in percents]


def _middle_of(index: int) -> float:
    return float(round(_GROWTH ** (index - 1))) if index else 0.0
