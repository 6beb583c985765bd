import difflib
import getpass
import io
import os
import sys
import textwrap
from argparse import REMAINDER, SUPPRESS, RawDescriptionHelpFormatter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.urls import NoReverseMatch, reverse

from queuecore import ops
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.ops.inspect.server import ping
from queuedeck.api.errors import Error
from queuedeck.auth.access import Caller
from queuedeck.connections import get_connection
from queuedeck.management.base import SiteCommand
from queuedeck.management.terminal.catalogue import all_commands, find_command
from queuedeck.management.terminal.command import Session, Subcommand
from queuedeck.management.terminal.output import Output, printable
from queuedeck.services.addresses import console_url

INTERRUPTED, PIPE_CLOSED = 130, 141  # As a shell reports those signals.


class Command(SiteCommand):
    help = "Look at queues and act on them. `COMMAND --help` lists a command's options."
    flags = ("--redis", "--prefix", "--data-dir", "--config", "--read-only")

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> Any:
        listed = {"epilog": _list_commands(), "formatter_class": RawDescriptionHelpFormatter}
        self._prog = " ".join(filter(None, [os.path.basename(prog_name), subcommand]))
        return super().create_parser(prog_name, subcommand, **listed, **options)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("command", metavar="COMMAND")
        parser.add_argument("rest", nargs=REMAINDER, help=SUPPRESS)
        self._is_in_a_shell = parser.called_from_command_line

    def handle(self, *args: Any, command: str, rest: list[str], **_: Any) -> None:
        chosen = find_command(command)
        if chosen is None:
            close = difflib.get_close_matches(command, all_commands(), 1)
            advice = f"Did you mean {close[0]}?" if close else "--help lists them."
            raise CommandError(f"There is no command {command!r}. {advice}")
        options = vars(self._parser_for(chosen, command).parse_intermixed_args(rest))
        if self._is_in_a_shell and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        output, as_json = Output(self.stdout, self.stderr), options["json"]
        caller = Caller.system("cli", os_user=_os_user())
        session = Session(caller, output, self._api_root(), as_json)
        try:
            with self._tied_to_this_redis() if chosen.needs_own_redis else nullcontext():
                chosen.run(session, options)
            self.stdout.flush()
        except QueueError as error:
            if as_json:
                output.json(Error(error.code, str(error)))
            raise CommandError(printable(f"{error}{self._advice(error)}")) from None
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=INTERRUPTED) from None
        except BrokenPipeError:
            # As after `| head`. Python would fail once more when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(PIPE_CLOSED)

    def _parser_for(self, chosen: Subcommand, name: str) -> CommandParser:
        parser = CommandParser(
            prog=f"{self._prog} {name}",
            description=chosen.description,
            allow_abbrev=False,
            called_from_command_line=self._is_in_a_shell,
        )
        chosen.add_arguments(parser)
        parser.add_argument("--json", action="store_true", help="Print what REST would answer.")
        for flag in ("--settings", "--pythonpath"):  # manage.py has obeyed them by now.
            parser.add_argument(flag, help=SUPPRESS)
        return parser

    @contextmanager
    def _tied_to_this_redis(self) -> Iterator[None]:
        if self.site:
            ops.run(get_connection(""), ping)  # A mistyped URL must not claim a new directory.
        with self.tie_to_redis(may_switch=False) as is_tied:
            if self.site and not is_tied:
                data = self.site.data
                raise CommandError(
                    f"{data.path} holds the audit log of another Redis ({data.source()}). "
                    "Name that one with --redis and --prefix, or choose another --data-dir."
                )
            yield

    def _advice(self, error: QueueError) -> str:
        if isinstance(error, RedisUnavailable) and self.site and self.site.private_redis:
            return " The private Redis runs only under `queuedeck serve`. For yours, give --redis."
        return ""

    def _api_root(self) -> str:
        """Only a path, if the settings do not tell the console's address."""
        if root := console_url():
            return f"{root}api/v1"
        with suppress(NoReverseMatch, AttributeError):  # The project may have no URLs at all.
            return reverse("queuedeck:api:schema").removesuffix("/schema")
        return ""


def _os_user() -> str:
    with suppress(KeyError, OSError):  # In a container, the user may have no name.
        return os.getenv("SUDO_USER") or getpass.getuser()
    return ""


def _list_commands() -> str:
    lines, width = [], max(map(len, all_commands())) + 2
    for title, writes in (("commands that read", False), ("commands that act", True)):
        lines += ["", f"{title}:"]
        for name, command in sorted(all_commands().items()):
            if command.writes == writes:
                summary = textwrap.shorten(command.description.split(". ")[0], 72, placeholder="…")
                lines.append(f"  {name:{width}}{summary.rstrip('.')}")
    return "\n".join(lines).replace("%", "%%")
