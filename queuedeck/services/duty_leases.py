"""One holder for each duty, agreed through the database so that Redis can stay read-only."""

import os
import secrets
import socket
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from queuedeck.models.duties import DutyLease


class Leases:
    """The leases that one process holds or is waiting for."""

    def __init__(self, names: Collection[str], seconds: float) -> None:
        self.names = set(names)
        self.length = timedelta(seconds=seconds)
        self.holder = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"
        self._rows_exist = False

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
        self._rows_exist = len(holders) == len(self.names)
        return {name for name, holder in holders.items() if holder == self.holder}

    def report(self, name: str, error: str) -> None:
        DutyLease.objects.filter(name=name, holder=self.holder).update(error=error)

    def release(self, names: Collection[str]) -> None:
        # `held_until` stays, so that pages do not raise the alarm during a handover.
        DutyLease.objects.filter(name__in=names, holder=self.holder).update(holder="")
