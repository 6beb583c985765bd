from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.management.base import CommandParser

from queuedeck.auth.access import Caller
from queuedeck.management.arguments import whole_number
from queuedeck.management.base import SiteCommand
from queuedeck.services.actions import perform
from queuedeck.site.accounts import add_role_argument, user_with_role
from queuedeck.sql import atomic


class Command(SiteCommand):
    help = "Print a new API token, and nothing else. The user is created if need be."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        add_role_argument(parser)
        parser.add_argument("--name", default="command line", help="What the token is for.")
        parser.add_argument("--days", type=whole_number(1, 36500), help="Days until it expires.")

    def handle(self, *args: Any, user: str, role: str | None, **options: Any) -> None:
        with atomic():
            account = user_with_role(user, role, staff=bool(self.site))
            arguments = {"user": account.get_username(), "name": options["name"]}
            if options["days"]:
                arguments["expires_at"] = datetime.now(UTC) + timedelta(days=options["days"])
            note = f"Role set to {role}." if role else ""
            made = perform(Caller.system("cli"), "create_token", arguments=arguments, reason=note)
        self.stdout.write(made.value.secret)
