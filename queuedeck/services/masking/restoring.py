"""Puts the secrets back into JSON that was edited with its masks on."""

import json
import re
import secrets
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from queuecore.errors import InvalidInput
from queuecore.model.jsonspans import Path, Span, Walk, decode_string, is_json, splice
from queuecore.model.masking.jobs import JobMask
from queuecore.model.masking.rules import MASK_JSON, Hidden, Rules
from queuecore.model.masking.scrubbing import MASK, merged
from queuecore.model.masking.values import Place
from queuedeck import exactjson

_NAME = re.compile(r"[\w.-]+")
_ADDRESS = re.compile(r"@[\w.:/-]{1,100}")


def has_masks(text: str) -> bool:
    """Whether a value in this JSON text is a mask, or is JSON text that holds one."""
    if MASK not in text:
        return False
    return not is_json(text, strict=False) or any(map(_is_mask, Walk(text)))


def _is_mask(token: str) -> bool:
    return token == MASK_JSON or f'\\"{MASK}\\"' in token


def masks_a_secret(text: str, rules: Rules) -> bool:
    """Whether a mask stands where the rules would hide a value."""
    marker = secrets.token_hex(16)
    marked = text.replace(MASK, marker)
    return MASK in text and rules.mask(marked).count(marker) < marked.count(marker)


def restore(edited: str, original: str, rules: Rules, known: Collection[str] = ()) -> str:
    """`edited`, with the original value wherever a mask was left in its place.

    The text around a mask may change. A mask under another key is refused, and so is any edit
    after which a secret would show. `known` are the secrets of the job's other fields.
    """
    if MASK not in edited:
        return edited
    restored, kept = _put_back(edited, original, rules.find_with_repeats(original, known))
    _check_hidden(restored, kept, rules.find_with_repeats(restored, known))
    return restored


def check_repeats(before: JobMask, after: JobMask, field: str) -> None:
    """For a field that goes into another job, where nothing may mark its repeats as secret."""
    text = after.job.fields.get(field, "")
    known = before.values | after.values
    if splice(text, after.rules.find_with_repeats(text, known)) != (after.masked(field) or ""):
        raise InvalidInput(
            f"After this edit a secret that is repeated in {field} would show. Type the real value."
        )


class _Kept(NamedTuple):
    """A secret that was put back, by its place in the new text."""

    start: int
    path: Path
    places: Sequence[Place] | None = None  # Within a string. None for a whole value.
    embedded: Sequence["_Kept"] = ()


class _Masks:
    """The masks of the original text, by where they stand. Each can be taken once."""

    def __init__(self, original: str, hidden: Sequence[Hidden]) -> None:
        self.values: defaultdict[Path, deque[Hidden]] = defaultdict(deque)
        self.keys: defaultdict[Path, deque[Hidden]] = defaultdict(deque)
        self.literal: set[Path] = set()  # Where the job's own text says [masked].
        if not is_json(original, strict=False):
            self.values[()] += hidden
            return
        by_start = {one.start: one for one in hidden}
        walk = Walk(original)
        for token in walk:
            if key := by_start.get(walk.key_span[0]):
                self.keys[*walk.path[:-1], decode_string(key.replacement)].append(key)
            if value := by_start.get(walk.start):
                self.values[tuple(walk.path)].append(value)
                walk.skip()
            elif MASK in token:
                self.literal.add(tuple(walk.path))


def _put_back(edited: str, original: str, hidden: Sequence[Hidden]) -> tuple[str, list[_Kept]]:
    masks = _Masks(original, hidden)
    spans: list[Span] = []
    kept: list[_Kept] = []
    shift = 0

    def replace(start: int, end: int, text: str, secret: _Kept) -> None:
        nonlocal shift
        spans.append(Span(start, end, text))
        kept.append(secret._replace(start=start + shift))
        shift += len(text) - (end - start)

    walk = Walk(edited)
    for token in walk:
        if walk.path and MASK in str(walk.path[-1]) and (keys := masks.keys[tuple(walk.path)]):
            key = keys.popleft()
            source = original[key.start : key.end]
            replace(*walk.key_span, source, _Kept(0, tuple(walk.path), key.places))
            walk.path[-1] = decode_string(source)
        if MASK not in token:
            continue
        path = tuple(walk.path)
        if masks.values[path]:
            text, secret = _value(token, original, masks.values[path].popleft(), path)
            replace(walk.start, walk.skip(), text, secret)
        elif path not in masks.literal:
            raise _misplaced(path)
    paths = [secret.path for secret in kept]
    for path in paths:
        if masks.keys.get(path):
            raise _unmatched(path)  # Which of several keys that read alike was deleted?
    if any(isinstance(step, int) for path in paths for step in path):
        before, after = (json.loads(t, parse_int=str) for t in (splice(original, hidden), edited))
        _check_lists(before, after, paths, 0)
    return splice(edited, spans), kept


def _value(token: str, original: str, hidden: Hidden, path: Path) -> tuple[str, _Kept]:
    """The JSON text for one edited string that holds a mask."""
    source, value = original[hidden.start : hidden.end], decode_string(token)
    if hidden.is_whole:
        if value != MASK:
            raise _misplaced(path)
        return source, _Kept(0, path)
    if hidden.embedded:
        if not is_json(value, strict=False):
            raise InvalidInput(f"{_spelled(path)} must stay valid JSON for its masks to be kept.")
        text, embedded = _put_back(value, decode_string(source), hidden.embedded)
        kept = _Kept(0, path, embedded=embedded)
    else:
        text, places = _fill(value, decode_string(source), hidden, path)
        kept = _Kept(0, path, places)
    unchanged = text == decode_string(source)
    return source if unchanged else exactjson.render(text), kept


def _fill(
    edited: str, source: str, hidden: Hidden, path: Sequence[str | int]
) -> tuple[str, list[Place]]:
    """The string with its secrets, and where they are in it."""
    before, after = decode_string(hidden.replacement).split(MASK), edited.split(MASK)
    behind: list[str | None] = []  # None where the job's own text says [masked].
    position = 0
    for start, end in hidden.places:
        behind += [*[None] * source.count(MASK, position, start), source[start:end]]
        position = end
    behind += [None] * source.count(MASK, position)
    pieces, places, length = [after[0]], [], len(after[0])
    for index, following in zip(_match_masks(before, after, path), after[1:], strict=True):
        secret = behind[index] or MASK
        pieces += secret, following
        if behind[index]:
            places.append((length, length + len(secret)))
        length += len(secret) + len(following)
    return "".join(pieces), places


def _match_masks(before: list[str], after: list[str], path: Sequence[str | int]) -> list[int]:
    """For each mask of the edited string, which one it was. Both are given split at the masks.

    A mask is known by the text around it, or else by the name before it, or else by its turn.
    """
    matches: dict[int, int] = {}
    old, new = list(range(len(before) - 1)), list(range(len(after) - 1))
    for label in (_surroundings, _name_before, lambda pieces, index: ""):
        groups: defaultdict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (pieces, indexes) in enumerate(((before, old), (after, new))):
            for index in indexes:
                groups[label(pieces, index)][side].append(index)
        for was, now in groups.values():
            if len(was) == len(now):
                matches |= zip(now, was, strict=True)
        taken = set(matches.values())
        old, new = [i for i in old if i not in taken], [i for i in new if i not in matches]
    if new:
        raise _unmatched(path)
    return [matches[index] for index in range(len(after) - 1)]


def _surroundings(pieces: list[str], index: int) -> str:
    following = _ADDRESS.match(pieces[index + 1])
    return f"{_name_before(pieces, index)} {following[0] if following else ''}"


def _name_before(pieces: list[str], index: int) -> str:
    return " ".join(_NAME.findall(pieces[index][-100:])[-1:])


def _check_hidden(text: str, kept: Sequence[_Kept], hidden: Sequence[Hidden]) -> None:
    """What made a value secret, such as the name beside it, may have been edited away."""
    starts = [one.start for one in hidden]
    for secret in kept:
        index = bisect_right(starts, secret.start) - 1
        cover = hidden[index] if index >= 0 and hidden[index].end > secret.start else None
        if cover and cover.is_whole:
            continue
        if cover and secret.embedded and cover.embedded:
            inner = decode_string(text[cover.start : cover.end])
            _check_hidden(inner, secret.embedded, cover.embedded)
        elif not cover or secret.embedded or not _covers(cover, secret.places):
            raise InvalidInput(
                f"After this edit the secret in {_spelled(secret.path)} would show. "
                "Type the real value."
            )


def _covers(cover: Hidden, places: Sequence[Place] | None) -> bool:
    if places is None:  # A whole value, which now has to be masked from end to end.
        return cover.replacement == MASK_JSON
    return merged([*cover.places, *places]) == list(cover.places)


def _misplaced(path: Path) -> InvalidInput:
    return InvalidInput(
        f"{_spelled(path)} holds {MASK}, but no masked value was there. "
        "Leave each mask where it is, or type the real value."
    )


def _unmatched(path: Sequence[str | int]) -> InvalidInput:
    return InvalidInput(
        f"The masks in {_spelled(path)} cannot be matched to their values. Type the real values."
    )


def _check_lists(before: Any, after: Any, paths: list[Path], depth: int) -> None:
    """In a list a mask is known only by its position, so items must not have moved."""
    branches: defaultdict[Any, list[Path]] = defaultdict(list)
    for path in paths:
        if len(path) > depth:
            branches[path[depth]].append(path)
    if branches and isinstance(before, list) and isinstance(after, list):
        old, new = ([json.dumps(item, sort_keys=True) for item in side] for side in (before, after))
        known, kept = Counter(old), Counter(new)
        for index in branches:
            resized = len(old) != len(new)
            if old[index] == new[index]:
                moved = len(new) < len(old) and kept[old[index]] < known[old[index]]
            else:
                moved = resized or new[index] in known or old[index] in kept
            if moved:
                raise InvalidInput(
                    f"Items of {_spelled(paths[0][:depth])} were added, removed or moved, so their "
                    "masked values cannot be matched to them. Type the real values."
                )
    for step, below in branches.items():
        try:
            inside = before[step], after[step]
        except (LookupError, TypeError):
            continue  # Under a repeated key, which readers of the JSON drop.
        _check_lists(*inside, below, depth + 1)


def _spelled(path: Iterable[str | int]) -> str:
    return ".".join(["data", *map(str, path)])[:200]
