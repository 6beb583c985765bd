from typing import Any

from django.core.management.base import CommandError, CommandParser

from queuedeck.auth.access import Caller
from queuedeck.management.base import SiteCommand
from queuedeck.services import audit
from queuedeck.site.accounts import add_role_argument, owner, user_with_role
from queuedeck.site.links import login_link


class Command(SiteCommand):
    help = "Print a link that signs a user in once. The user is created if need be."
    flags = ("--data-dir", "--public-url")
    standalone_only = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", help="By default, the first superuser.")
        add_role_argument(parser)

    def handle(self, *args: Any, user: str | None, role: str | None, **options: Any) -> None:
        if role and not user:
            raise CommandError("Name the user who is to have that role.")
        assert self.site
        address = self.site.data.address
        if not (self.site.public_url or address.exists()):
            raise CommandError(f"No site has run in {address.parent}. Start `queuedeck serve`.")
        url = str(self.site.public_url or address.read_text())
        account = user_with_role(user, role, staff=True) if user else owner()
        name = account.get_username()
        audit.record_for_user(Caller.system(), "make_login_link", name, "Was given a login link.")
        self.stdout.write(login_link(url, account))
