"""Django's default SQLite begins a transaction with no lock, and cannot wait to get one later."""

import sqlite3

import pytest
from django.db import connections

from queuedeck.models.discovery import QueueScan
from queuedeck.sql import atomic, database_alias


@pytest.mark.django_db(transaction=True)
def test_nobody_can_write_between_a_transactions_read_and_its_write(monkeypatch):
    connection = connections[database_alias()]
    monkeypatch.delitem(connection.settings_dict["OPTIONS"], "transaction_mode")
    connection.close()
    other = sqlite3.connect(connection.settings_dict["NAME"], timeout=0)
    try:
        with atomic():
            assert not QueueScan.objects.exists()
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                other.execute("BEGIN IMMEDIATE")
            QueueScan.objects.create(source="one", started=0, seconds=0)
    finally:
        other.close()
        connection.close()
