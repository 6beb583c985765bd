"""A request for every way in: routes, commands, pages, dialogs and admin actions."""

import json
from dataclasses import dataclass

from django.contrib import admin
from django.urls import URLResolver, get_resolver, reverse

from queuecore.commands import COMMANDS
from queuecore.model.states import BULK_ACTIONS
from queuedeck.services.actions import get_action
from queuedeck.services.actions.performing import IN_A_QUEUE
from tests.api import permissions
from tests.api.routes import ROUTES
from tests.api.world import QUEUE, WORKER, target_of
from tests.forms import FORMS

BODIES = {
    "obliterate_queue": {"force": True},
    "move_job": {"to": "payouts"},
    "export_selected": {"queue": QUEUE},
    "export_revealed": {"queue": QUEUE},
    "set_worker_concurrency": {"concurrency": 2},
    "create_confirmation": {
        "action": "clean_queue",
        "queue": QUEUE,
        "arguments": {"state": "failed"},
    },
}
BULK = {"reschedule": {"delay_ms": 1}, "prioritize": {"priority": 1}, "move": {"to": "payouts"}}
ARGUMENTS = {
    **dict.fromkeys(("delay", "priority", "concurrency", "max", "duration"), 5),
    **dict.fromkeys(("deduplicationId", "logRow"), "text"),
    "schedulerId": "monthly",
    "repeat": {"every": 60_000},
    "priorities": [1],
}


@dataclass
class Entrance:
    front: str  # "api" takes a token and valid input. "page" and "admin" take a session.
    permission: str
    method: str
    url: str
    body: object = None

    def __str__(self):
        return f"{self.method} {self.url} {self.body or ''}"

    def enter(self, client):
        if self.front != "api":
            return getattr(client, self.method.lower())(self.url, self.body)
        content = self.body if isinstance(self.body, str) else json.dumps(self.body or {})
        return client.generic(self.method, self.url, content, "application/json")


def all_entrances(world):
    """Raises KeyError for anything whose permission is not stated."""
    return [*_routes(world), *_commands(world), *_pages(world), *_dialogs(world), *_admin(world)]


def our_patterns(resolver=None, namespace=""):
    """The views of Queuedeck by their full URL names, with their parameters."""
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            inner = f"{namespace}{entry.namespace}:" if entry.namespace else namespace
            yield from our_patterns(entry, inner)
        elif (name := f"{namespace}{entry.name}").startswith(("queuedeck:", "admin:queuedeck_")):
            yield name, list(entry.pattern.converters)


def _routes(world):
    for route in ROUTES:
        names = {"queue": QUEUE, "id": target_of(route.name, world), "file": "swagger-ui.css"}
        names["name"] = "pay"
        url = f"/api/v1{route.path.format(**names)}"
        if route.name == "start_operation":
            for kind in BULK_ACTIONS:
                body = {"action": kind, "queue": QUEUE, "state": "all", **BULK.get(kind, {})}
                yield Entrance("api", permissions.ACTIONS[f"bulk_{kind}"], "POST", url, body)
        elif route.name != "run_command":
            url += "?every_ms=1000" * (route.name == "preview_schedule")
            body = BODIES.get(route.name, route.example)
            yield Entrance("api", permissions.ACTIONS[route.name], route.method, url, body)
    # Cleaning unfinished jobs loses work, so it takes more than an operator has.
    yield Entrance("api", "drain", "POST", f"/api/v1/queues/{QUEUE}/clean", {"state": "waiting"})


def _commands(world):
    for name, command in COMMANDS.items():
        known = {**ARGUMENTS, "jobId": target_of(name, world)}
        message = {key: known[key] for key in command.arguments if key in known}
        message |= {"payload": [{"name": "pay"}]} if name == "addBulk" else {}
        body = {"cmd": name, "queue": QUEUE, **message}
        yield Entrance("api", permissions.COMMANDS[name], "POST", "/api/v1/commands", body)
    unfinished = {"cmd": "clean", "queue": QUEUE, "state": "wait"}
    yield Entrance("api", "drain", "POST", "/api/v1/commands", unfinished)


def _pages(world):
    values = {"queue": QUEUE, "job_id": "broken", "scheduler_id": "monthly", "worker_id": WORKER}
    values |= {"operation_id": world["operation"], "name": "pay"}
    values |= {"alert_id": world["alert"], "secret": world["secret"]}
    for full, parameters in our_patterns():
        space, _, name = full.rpartition(":")
        if space == "queuedeck" and name != "action":
            permission = permissions.PAGES[name]
            url = reverse(full, kwargs={key: values[key] for key in parameters})
            yield Entrance("api" if name == "metrics" else "page", permission, "GET", url)


def _dialogs(world):
    for name in FORMS:
        subject = get_action(name).subject
        queue = QUEUE if subject in (*IN_A_QUEUE, "outbox", "") else ""
        has_target = subject not in ("queue", "") and not name.startswith("create_")
        url = reverse("queuedeck:action", args=[name, queue, target_of(name, world) * has_target])
        yield Entrance("page", permissions.ACTIONS[name], "GET", url)
        # Left empty, its queues would be every queue.
        body = {"role": "viewer", "queues": "pay*"} if name == "edit_member" else None
        yield Entrance("page", permissions.ACTIONS[name], "POST", url, body)


def _admin(world):
    def key(model, action=""):
        target = target_of(f"{model} {action}", world)
        keys = {"queue": QUEUE, "job": f"{QUEUE}/{target}", "scheduler": f"{QUEUE}/{target}"}
        keys["group"] = f"{QUEUE}/{target}"
        keys["outboxentry"] = keys["job"]
        return keys.get(model, "1" if model == "queuescope" else target)

    for full, parameters in our_patterns():
        if not full.startswith("admin:"):
            continue
        name = full.removeprefix("admin:queuedeck_")
        model, _, view = name.partition("_")
        url = reverse(full, args=[key(model)] * len(parameters))
        yield Entrance("admin", permissions.ADMIN_PAGES[name], "GET", url)
        if view == "add":
            form = {"queue_name": QUEUE, "name": "pay", "scheduler_id": "new", "tz": "UTC"}
            form |= {"mode": "span", "every_ms": "1m"}
            body = {"confirm": "yes"} | ({} if model == "token" else form)
            yield Entrance("admin", permissions.ADMIN_PAGES[name], "POST", url, body)

    for model, model_admin in admin.site._registry.items():
        for name in (
            *getattr(model_admin, "list_actions", ()),
            *getattr(model_admin, "page_actions", ()),
        ):
            url = reverse(f"admin:queuedeck_{model._meta.model_name}_changelist")
            ticked = key(model._meta.model_name, name)
            body = {"action": name, "index": 0, "_selected_action": ticked, "confirm": "yes"}
            body["priority"] = 1
            yield Entrance("admin", permissions.ACTIONS[name], "POST", url, body)
            if model._meta.model_name == "job" and name in model_admin.list_actions:
                every = {**body, "select_across": 1}
                yield Entrance(
                    "admin", permissions.ACTIONS[name], "POST", f"{url}?queue={QUEUE}", every
                )
