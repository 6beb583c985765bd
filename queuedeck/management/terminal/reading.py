"""A command for each REST route that reads."""

import time
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from typing import Any

from django.core.management.base import CommandError

from queuedeck.api.base import Media
from queuedeck.api.local import Route
from queuedeck.conf import get_config
from queuedeck.management.terminal.command import Session, Subcommand
from queuedeck.management.terminal.flags import add_flags, given_fields
from queuedeck.management.terminal.operations import run_to_the_end
from queuedeck.management.terminal.tables import FURTHER_TABLES, tabulate
from queuedeck.services.bulk import runner
from queuedeck.services.bulk.operations import find_operation

SEARCH_ROWS = 50
DISCOVERY_REST_SECONDS = 0.1


class ReadCommand(Subcommand):
    def __init__(self, route: Route) -> None:
        self.route, self.places = route, route.parameters
        self.name, self.description = route.operation.name, route.operation.description
        self._fields = route.operation.query.shared().declared

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_places(parser)
        add_flags(parser, self._fields)
        if "cursor" in self._fields and "limit" in self._fields:
            parser.add_argument("--all", action="store_true", help="Read on to the last page.")

    def run(self, session: Session, options: Mapping[str, Any]) -> None:
        path, output = self.given_places(options), session.output
        query = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in given_fields(options).items()
        }
        if isinstance(self.route.response, Media):
            output.file(self.route.read(session.caller, session.api_root, path, query)[0])
            return
        rows: list[Any] = []
        for body in self._pages(session, path, query, options.get("all", False)):
            rows += body.get("results", ())
        if session.as_json:
            output.json(body | {"results": rows} if "results" in body else body)
        else:
            self._show(session, body, rows)
        if problems := body.get("problems"):
            raise CommandError(f"This is not everything. {' '.join(problems.values())}")

    def _pages(
        self, session: Session, path: dict[str, str], query: dict[str, str], to_the_end: bool
    ) -> Iterator[dict[str, Any]]:
        """Where a client of REST would have to ask again for a whole answer, this does."""
        room = None
        while True:
            body, following = self.route.read(session.caller, session.api_root, path, query)
            if body.get("discovering") and room is None:
                session.output.progress("Looking for queues…")
                time.sleep(DISCOVERY_REST_SECONDS)
                continue
            yield body
            if room is None:
                room = int(query["limit"]) if query.get("limit", "").isdecimal() else SEARCH_ROWS
            room -= len(body.get("results", ()))
            progress = body.get("progress")
            is_working = isinstance(progress, dict) and not progress.get("complete", True)
            if following is None or not (to_the_end or is_working and room > 0):
                return
            if is_working:
                session.output.progress(f"Reading jobs… {progress['percent']}%")
            query = following
            if body.get("results") and not to_the_end:
                query["limit"] = str(room)

    def _show(self, session: Session, body: dict[str, Any], rows: list[Any]) -> None:
        output = session.output
        if "results" not in body:
            hidden = ("url", "actions", "problems", "version", "settings_version")
            output.record({name: body[name] for name in body if name not in hidden})
        elif not rows:
            output.note("There are none.")
        elif isinstance(rows[0], str):
            for line in rows:
                output.say(line)
        else:
            output.table(*tabulate(self.name, rows))
        if self.name in FURTHER_TABLES:
            title, name, rows_of = FURTHER_TABLES[self.name]
            if further := rows_of(body):
                output.say("")
                output.say(f"{title}:")
                output.table(*tabulate(name, further))
        if body.get("next") and "cursor" in self._fields:
            output.note("There may be more. Add --all to see them.")


class OperationCommand(ReadCommand):
    """Reading an operation whose process has died resumes it, so this must see it to its end."""

    needs_own_redis = True

    def run(self, session: Session, options: Mapping[str, Any]) -> None:
        operation_id = self.given_places(options)["id"]
        operation = find_operation(session.caller, operation_id)
        if not get_config().read_only and runner.unheld().filter(pk=operation.pk).exists():
            session.output.note(
                f"Nothing is working on operation {operation.pk}, so this resumes it."
            )
            run_to_the_end(session, lambda: operation)
        super().run(session, options)
