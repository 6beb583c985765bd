"""Recent failed sign-ins to the standalone site."""

from django.db import models

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import InstantField


class LoginFailure(PrimaryModel):
    # Both are keyed hashes: people type passwords into the name field.
    account = models.CharField(max_length=64, db_index=True)
    source = models.CharField(max_length=64)
    at = InstantField(auto_now_add=True, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Failed sign-in at {self.at}"
