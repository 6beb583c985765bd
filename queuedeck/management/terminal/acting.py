"""A command for each action. It asks the question that the pages ask, and waits for the end."""

import sys
from argparse import ArgumentParser
from collections.abc import Mapping
from functools import partial
from typing import Any

from django.core.management.base import CommandError

from queuecore.errors import InvalidInput
from queuecore.model.states import STATE_NAMES
from queuecore.ops.manage.changed_jobs import on_jobs_changed
from queuedeck import wording
from queuedeck.api.base import Media
from queuedeck.api.local import Route
from queuedeck.management.terminal.command import Session, Subcommand
from queuedeck.management.terminal.flags import add_flags, given_fields, not_empty
from queuedeck.management.terminal.operations import run_to_the_end
from queuedeck.models.operations import Operation
from queuedeck.services.actions import Action, Question, Result, ask_first, perform
from queuedeck.services.actions.performing import IN_A_QUEUE
from queuedeck.services.bulk import runner
from queuedeck.services.forms import form_class

COUNT_SECONDS = 1.0


class ActionCommand(Subcommand):
    writes = needs_own_redis = True

    def __init__(self, action: Action, route: Route | None) -> None:
        self.action, self.route = action, route
        self.name, self.description = action.name, action.description
        self.places = route.parameters if route and route.parameters else _places_of(action, route)
        self._is_bulk = action.name.startswith("bulk_")

    def add_arguments(self, parser: ArgumentParser) -> None:
        action = self.action
        self.add_places(parser)
        declared = action.serializer.shared().declared
        hidden = ("confirmation", *self.places)
        add_flags(parser, {name: field for name, field in declared.items() if name not in hidden})
        if "queue" not in (*self.places, *declared) and action.subject in ("", "worker"):
            scope = parser.add_mutually_exclusive_group()
            scope.add_argument("--queue", type=not_empty, help="Only this queue.")
            if self._is_bulk:
                scope.add_argument("--all-queues", action="store_true", help="Every queue.")
        # Every action takes it, so that a script need not know which of them ask.
        parser.add_argument("-y", "--yes", action="store_true", help="Do not wait for an answer.")

    def run(self, session: Session, options: Mapping[str, Any]) -> None:
        places, arguments = self.given_places(options), given_fields(options)
        arguments |= {name: places.pop(name) for name in [*places] if name in self.action.arguments}
        queue, target = places.pop("queue", None), next(iter(places.values()), "")
        if self._is_bulk:
            self._check_selection(queue, arguments, options["all_queues"])
        if self.action.confirm or self.action.destructive:
            question = self._ask(session, queue, target, arguments)
            if question.confirmation:
                arguments["confirmation"] = question.confirmation
            if not (self._is_bulk and question.count == 0):
                self._confirm(session, question, queue, options["yes"])
        start = partial(self._perform, session, queue, target, arguments)
        if self._is_bulk:
            operation = run_to_the_end(session, lambda: start().value)
            result = Result(runner.describe(operation), operation)
        else:
            result = start()
        self._show(session, result)
        if self._is_bulk and result.value.status != Operation.Status.DONE:
            raise CommandError(f"Operation {result.value.pk} has {result.value.status}.")

    def _check_selection(self, queue: str | None, arguments: dict[str, Any], every: bool) -> None:
        """A flag that was forgotten must not widen the action to every job."""
        if not (queue or every or "jobs" in arguments):
            raise InvalidInput("Give --queue, or --all-queues.")
        if self.action.destructive and not arguments.keys() & {"state", "q", "ids", "jobs"}:
            states = ", ".join(STATE_NAMES)
            raise InvalidInput(f"Give -q, --ids or --state, which is all or one of {states}.")
        if arguments.get("state") == "all":
            del arguments["state"]

    def _ask(
        self, session: Session, queue: str | None, target: str, arguments: dict[str, Any]
    ) -> Question:
        if not self.action.confirm:
            return Question(f"{self.action.label} {target or queue}?")
        while True:
            question = ask_first(session.caller, self.name, queue, target, arguments, COUNT_SECONDS)
            if question.complete:
                return question
            session.output.progress(f"{question.text} {question.percent}%")
            arguments = {**arguments, "confirmation": question.confirmation}

    def _confirm(self, session: Session, question: Question, queue: str | None, yes: bool) -> None:
        output = session.output
        output.note(question.text)
        if yes:
            return
        needs_name = self.action.form and "typed_name" in form_class(self.action).declared_fields
        output.note("Type the queue's name: " if needs_name else "Go on? [y/N] ", ending="")
        answer = sys.stdin.readline()
        if not answer:
            output.note("")
            raise CommandError("Nothing was changed. Where nobody can answer, add --yes.")
        agrees = answer.strip().lower() in ("y", "yes")
        if not (answer.rstrip("\r\n") == queue if needs_name else agrees):
            raise CommandError("Nothing was changed.")

    def _perform(
        self, session: Session, queue: str | None, target: str, arguments: dict[str, Any]
    ) -> Result:
        changed = 0

        def report(job_ids: list[str]) -> None:
            nonlocal changed
            changed += len(job_ids)
            session.output.progress(f"{wording.jobs(changed)} so far…")

        with on_jobs_changed(report):
            return perform(session.caller, self.name, queue, target, arguments)

    def _show(self, session: Session, result: Result) -> None:
        output, route = session.output, self.route
        if route and isinstance(route.response, Media):
            output.file(result.value.chunks)
            return
        body = route.present(result, session.api_root) if route else {"detail": result.message}
        if not session.as_json:
            output.say(result.message)
            for reason, count in result.value.reasons.items() if self._is_bulk else ():
                output.say(f"  {count:,} skipped: {reason}")
            if isinstance(body, dict) and self._answers_with_a_value:
                output.record(body)
        elif body is None:
            output.note(result.message)
        else:
            output.json(body)

    @property
    def _answers_with_a_value(self) -> bool:
        """Whether it is run for what it gives: a secret, or something outside the queues."""
        is_new = self.route and 201 in self.route.operation.responses
        is_read = not self.action.permission.writes
        return bool(is_read or is_new and self.action.subject not in IN_A_QUEUE)


def _places_of(action: Action, route: Route | None) -> tuple[str, ...]:
    """For an action whose route, if it has one, names nothing in its path."""
    in_a_queue = ("queue",) if action.subject in IN_A_QUEUE else ()
    return in_a_queue if route or action.subject in ("", "queue") else (*in_a_queue, "id")
