"""Handlers and paths for the actions that a route offers just as they are declared."""

from collections.abc import Callable, Sequence
from typing import Any

from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.errors import InvalidInput
from queuedeck.api.base import ApiView, Handler, operation
from queuedeck.services.actions import get_action
from queuedeck.services.catalogue import ReasonSerializer
from queuedeck.services.serializers import StrictSerializer, combine


def action_operation(name: str, response: Any, **options: Any) -> Callable[[Handler], Handler]:
    """`operation`, by default with the description, permission and body of the action `name`."""
    action = get_action(name)
    declared = {"description": action.description, "permission": action.permission}
    return operation(name, response, **{**declared, "body": [action.serializer], **options})


def performs(name: str, response: Any, **options: Any) -> Any:
    """A handler that runs the action on the body."""

    @action_operation(name, response, **options)
    def handler(view: ApiView, request: Request, **_: str) -> Response:
        return view.answer(view.perform(name, {**request.GET.dict(), **view.body}))

    return handler


def deletes(name: str) -> Any:
    """A handler for DELETE, which has the action's arguments in its query."""
    return performs(name, {204: None}, query=get_action(name).serializer, body=())


def view_path(route: str, name: str, **handlers: Any) -> URLPattern:
    """A path whose view has nothing but these handlers, by method."""
    view: type[ApiView] = type(name, (ApiView,), handlers)
    return path(route, view.as_view(), name=name)


def action_path(route: str, name: str, response: Any, **options: Any) -> URLPattern:
    """A path that runs the action on POST."""
    return view_path(route, name, post=performs(name, response, **options))


def requiring(name: str, names: Sequence[str], allow_null: bool) -> type[StrictSerializer]:
    """For the docs: the action's serializer, with some of its optional fields required."""

    class Requiring(StrictSerializer):
        def get_fields(self) -> dict[str, Any]:
            found = get_action(name).serializer().get_fields()
            for key in names:
                found[key].required, found[key].allow_null = True, allow_null
            return found

    return combine(name if allow_null else f"{name}_by_{names[0]}", Requiring)


def setting_handlers(name: str, response: Any, example: Any, removal: str) -> tuple[Any, Any]:
    """PUT sets it and DELETE removes it, for an action that removes what it is not given."""
    action = get_action(name)
    names = [key for key in action.arguments if key != "version"]

    @action_operation(name, response, body=[requiring(name, names, True)], example=example)
    def put(view: ApiView, request: Request, queue: str) -> Response:
        # A body that went missing must not pass for a wish to remove the setting.
        if view.body.keys() <= {"reason", "version"}:
            raise InvalidInput(f"Give {' and '.join(names)}, or remove it with DELETE.")
        return view.respond(view.perform(name, view.body).value)

    @operation(
        name.replace("set_", "remove_"),
        {204: None},
        description=removal,
        permission=action.permission,
        query=ReasonSerializer,
    )
    def delete(view: ApiView, request: Request, queue: str) -> Response:
        return view.respond(view.perform(name, view.query))

    return put, delete
