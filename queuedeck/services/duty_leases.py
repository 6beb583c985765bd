"""One holder for each duty, agreed through the database so that Redis can stay read-only."""

import os
import re
import secrets
import socket
import time
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from queuecore.model.version import VERSION
from queuedeck.models.duties import DutyLease


class Leases:
    """The leases that one process holds or is waiting for."""

    def __init__(self, names: Collection[str], seconds: float) -> None:
        self.names = set(names)
        self.length = timedelta(seconds=seconds)
        self.holder = f"{VERSION} {socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"
        self._rows_exist = False
        self._not_before: dict[str, float] = {}

    def take(self) -> set[str]:
        """Renew ours, take those that are free, and return the names of both."""
        if not self._rows_exist:
            rows = [DutyLease(name=name, held_until=Now()) for name in sorted(self.names)]
            DutyLease.objects.bulk_create(rows, ignore_conflicts=True)
        rows_wanted = DutyLease.objects.filter(name__in=self.names)
        rows_wanted.filter(Q(holder=self.holder) | Q(holder="") | Q(held_until__lt=Now())).update(
            holder=self.holder, held_until=Now() + self.length
        )
        holders = dict(rows_wanted.values_list("name", "holder"))
        if self._rows_exist:  # Not at the first call: a process that asks once will not stay.
            self._take_over(holders)
        self._rows_exist = len(holders) == len(self.names)
        ours = (name for name, holder in holders.items() if holder == self.holder)
        return {name for name in ours if self._not_before.get(name, 0) <= time.monotonic()}

    def _take_over(self, holders: dict[str, str]) -> None:
        """From an earlier release, which cannot read all that this one stores."""
        for name, holder in holders.items():
            if holder and _release(holder) < _release(self.holder):
                DutyLease.objects.filter(name=name, holder=holder).update(
                    holder=self.holder, held_until=Now() + self.length
                )
                # It may work on for as long as it believes in its lease.
                self._not_before[name] = time.monotonic() + self.length.total_seconds()

    def report(self, name: str, error: str) -> None:
        DutyLease.objects.filter(name=name, holder=self.holder).update(error=error)

    def release(self, names: Collection[str]) -> None:
        # `held_until` stays, so that pages do not raise the alarm during a handover.
        DutyLease.objects.filter(name__in=names, holder=self.holder).update(holder="")


def _release(holder: str) -> list[int]:
    """The holders of version 0.1.0 do not name theirs."""
    return [int(number) for number in re.findall(r"\d+", holder.rpartition(" ")[0])[:3]]
