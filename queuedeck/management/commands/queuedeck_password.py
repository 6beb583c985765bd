import sys
from getpass import getpass
from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError, CommandParser

from queuedeck.auth.access import Caller
from queuedeck.management.base import SiteCommand
from queuedeck.services import audit
from queuedeck.site.accounts import add_role_argument, user_with_role
from queuedeck.sql import atomic


class Command(SiteCommand):
    help = "Set a password, from a prompt or standard input. The user is created if need be."
    standalone_only = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        add_role_argument(parser)

    def handle(self, *args: Any, user: str, role: str | None, **options: Any) -> None:
        if not sys.stdin.isatty():
            password = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
        elif (password := getpass("Password: ")) != getpass("Again: "):
            raise CommandError("The passwords differ.")
        try:
            validate_password(password)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        with atomic():
            account = user_with_role(user, role, staff=True)
            account.set_password(password)
            account.save(update_fields=["password"])
            audit.record_for_user(Caller.system(), "set_password", user, "Has a new password.")
        self.stdout.write(f"The password of {user} is set.")
