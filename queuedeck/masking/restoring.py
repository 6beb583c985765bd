"""Puts the secrets back into JSON that was edited with its masks on."""

import json
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.jsonspans import Path, Span, Walk, decode_string, is_json, splice
from queuecore.masking.rules import MASK_JSON, Rules
from queuecore.masking.scrubbing import MASK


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


def restore(edited: str, original: str, rules: Rules) -> str:
    """`edited`, with the original value wherever a mask was left in its place.

    A mask anywhere else is refused: it would be stored as data, or carry a secret to a key
    under which it shows.
    """
    if MASK not in edited:
        return edited
    hidden = rules.spans(original, with_paths=True)
    places: defaultdict[Path, deque[Span]] = defaultdict(deque)
    for span in hidden:
        places[span.path].append(span)
    literal = _mask_paths(original)

    spans = []
    walk = Walk(edited)
    for token in (token for token in walk if MASK in token):
        waiting = places[tuple(walk.path)]
        if waiting and decode_string(token) == decode_string(waiting[0].replacement):
            span = waiting.popleft()
            spans.append(walk.replace(original[span.start : span.end], with_path=True))
        elif tuple(walk.path) not in literal:
            raise InvalidInput(
                f"{_spelled(walk.path)} holds {MASK}, but no masked value was there. "
                "Leave each mask where it is, or type the real value."
            )
    if any(isinstance(step, int) for span in spans for step in span.path):
        before, after = (json.loads(t, parse_int=str) for t in (splice(original, hidden), edited))
        _check_lists(before, after, [span.path for span in spans], 0)
    restored = splice(edited, spans)
    _check_hidden(edited, spans, rules.spans(restored) if spans else [])
    return restored


def _check_hidden(edited: str, put_back: list[Span], hidden: list[Span]) -> None:
    """What made a value secret, such as the name beside it, may have been edited away."""
    replacements, shift = {span.start: span.replacement for span in hidden}, 0
    for span in put_back:
        shown = decode_string(replacements.get(span.start + shift, '""'))
        if shown not in (MASK, decode_string(edited[span.start : span.end])):
            raise InvalidInput(
                f"After this edit the secret in {_spelled(span.path)} would show. "
                "Type the real value."
            )
        shift += len(span.replacement) - (span.end - span.start)


def _mask_paths(text: str) -> set[Path]:
    if MASK not in text or not is_json(text, strict=False):
        return set()
    walk = Walk(text)
    return {tuple(walk.path) for token in walk if MASK in token}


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
