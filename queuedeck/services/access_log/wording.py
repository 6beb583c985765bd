"""Puts the difference between two states into words."""

from collections.abc import Iterator
from typing import NamedTuple

from queuedeck.models import QueueScope
from queuedeck.services.access_log.states import State

_FLAG_WORDS = {
    "is_active": ("Deactivated.", "Activated."),
    "is_staff": ("No longer staff.", "Made staff."),
    "is_superuser": ("No longer a superuser.", "Made a superuser."),
}
_ROLE_WORDS = {"is_staff": "staff", "is_superuser": "a superuser"}


class Change(NamedTuple):
    action: str
    detail: str


def _sets(before: dict[str, str], after: dict[str, str], gained: str, lost: str) -> Iterator[str]:
    for phrase, has, lacks in ((gained, after, before), (lost, before, after)):
        if names := sorted(name for key, name in has.items() if key not in lacks):
            yield f"{phrase} {', '.join(names)}."


def _permissions(state: State) -> dict[str, str]:
    return {name: name for name in state.get("permissions", ())}


def _first_seen(state: State) -> Iterator[str]:
    """What it held before is not known, so this says how it stands."""
    if roles := [word for flag, word in _ROLE_WORDS.items() if state.get(flag)]:
        yield f"Is {' and '.join(roles)}."
    yield from _sets({}, state.get("groups", {}), "Is in", "")
    yield from _sets({}, _permissions(state), "Holds", "")


def _differences(before: State, after: State) -> Iterator[str]:
    if before["name"] != after["name"]:
        yield f"Renamed from {before['name']}."
    for flag, words in _FLAG_WORDS.items():
        if before.get(flag) != after.get(flag):
            yield words[bool(after.get(flag))]
    yield from _sets(before.get("groups", {}), after.get("groups", {}), "Added to", "Removed from")
    yield from _sets(_permissions(before), _permissions(after), "Granted", "No longer holds")


def _account(subject: str, before: State, after: State) -> Change | None:
    if not after:
        return Change(f"delete_{subject}", f"Deleted the {subject} {before['name']}.")
    detail = " ".join(_differences(before, after) if before else _first_seen(after))
    return Change(f"edit_{subject}", detail) if detail else None


def _scope_words(scope: State) -> str:
    pattern = "no queue" if scope["pattern"] == QueueScope.NO_QUEUE else scope["pattern"]
    return f"{scope['name']}: {pattern}"


def _scope(before: State, after: State) -> Change | None:
    if not before:
        return Change("add_scope", f"Added the scope {_scope_words(after)}")
    if not after:
        return Change("delete_scope", f"Deleted the scope {_scope_words(before)}")
    if not _differs(before, after, "owner", "pattern"):
        return None
    return Change(
        "edit_scope", f"Changed the scope {_scope_words(before)} to {_scope_words(after)}"
    )


def _token(before: State, after: State) -> Change | None:
    if not before:
        return Change("create_token", f"Created token {after['label']} for {after['name']}.")
    if not after:
        return Change("delete_token", f"Deleted token {before['label']} of {before['name']}.")
    token = f"token {after['label']} of {after['name']}"
    if after["revoked"] and not before["revoked"]:
        return Change("revoke_token", f"Revoked {token}.")
    words = {
        "owner": f"It was {before['name']}'s.",
        "secret": "Its secret is new.",
        "expires": f"It expires {after['expires'] or 'never'}.",
        "revoked": "It is no longer revoked.",
    }
    said = [sentence for field, sentence in words.items() if _differs(before, after, field)]
    return Change("edit_token", " ".join([f"Changed {token}.", *said])) if said else None


def _differs(before: State, after: State, *fields: str) -> bool:
    return any(before[field] != after[field] for field in fields)


def describe(subject: str, before: State, after: State) -> Change | None:
    """None if the difference changes nobody's access."""
    if subject in ("user", "group"):
        return _account(subject, before, after)
    return (_scope if subject == "scope" else _token)(before, after)
