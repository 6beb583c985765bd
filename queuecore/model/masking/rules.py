"""Which values of a JSON text are secret."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, NamedTuple

from queuecore.model.jsonspans import Span, Walk, decode_string, is_json, splice
from queuecore.model.masking import names
from queuecore.model.masking.clues import CLUES, Clue, clues_in, clues_in_json, lower_ascii
from queuecore.model.masking.names import Kind, folded
from queuecore.model.masking.pairs import Hit, may_name, paired_values
from queuecore.model.masking.scrubbing import MASK, MAX_MASKS, Scrubber, merged
from queuecore.model.masking.text import find_secrets
from queuecore.model.masking.values import Place, looks_random

MASK_JSON = f'"{MASK}"'
MAX_EMBEDDING = 4  # JSON in a string, in JSON in a string, and so on.
ARG_NAMES = "arg_names"  # In a task's data, ahead of "args": the key that each would have.
OPEN_IN_AUTH = {"user", "username", "login", "type", "scheme", "method", "provider"}
NOTHING = ("true", "false", "null", '""')

_COLON = re.compile(r"\s*+:")
_HOLDS_JSON = re.compile(r"\s*+[{\[]")
_QUOTED = re.compile(r"""(?<=[:=(,\[]) ?(?:"([^"]++)"|'([^']++)'|([^\s,&;}\]"']++))(?!:)""")


class Hidden(NamedTuple):
    """A slice of JSON text that is masked: a whole value, or a string with masks in it."""

    start: int
    end: int
    replacement: str
    places: tuple[Place, ...] = ()  # For a string with masks in it, where in its value they are.
    embedded: tuple[Hidden, ...] = ()  # For a string that holds JSON, what is masked in that.

    @property
    def is_whole(self) -> bool:
        return not (self.places or self.embedded)


class Rules:
    """The built-in names, and `patterns` such as "email", "*_iban" or "customer.address"."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self.patterns = patterns
        self._paths = [[folded(part) for part in pattern.split(".")] for pattern in patterns]

    def mask(self, text: str) -> str:
        """For JSON text that stands alone. A job's fields share their secrets: see JobMask."""
        return splice(text, self.find_with_repeats(text))

    def find_with_repeats(self, text: str, known: Iterable[str] = ()) -> list[Hidden]:
        hidden = self.find(text)
        secrets = Scrubber.for_payloads({*known, *secrets_of(text, hidden)})
        return self.add_repeats(text, hidden, secrets)

    def add_repeats(self, text: str, hidden: list[Hidden], known: Scrubber) -> list[Hidden]:
        """`hidden`, and wherever else the text has a known secret, such as a token in a link."""
        if known.secrets and known.may_be_in_json(splice(text, hidden), text):
            return self.find(text, known)
        return hidden

    def find_in_fields(self, texts: Mapping[str, str]) -> dict[str, list[Hidden]]:
        """For those of several JSON texts that have secrets. Most have none: one look tells."""
        clues = clues_in_json("\n".join(texts.values()))
        if not clues and not self._paths:
            return {}
        found = ((name, self.find(text, among=clues)) for name, text in texts.items())
        return {name: hidden for name, hidden in found if hidden}

    def find(
        self,
        text: str,
        known: Scrubber | None = None,
        depth: int = 0,
        among: Sequence[Clue] = CLUES,
    ) -> list[Hidden]:
        """What to mask in JSON text, in order."""
        clues = clues_in_json(text, among)
        if not text or not (clues or known or self._paths):
            return []
        if depth <= MAX_EMBEDDING and is_json(text, strict=False):
            return _Search(self, text, clues, known, depth).run()
        # Where its secret ends cannot be told, so none of it is shown.
        return [Hidden(0, len(text), MASK_JSON)]

    def find_in_text(self, text: str, clues: Sequence[Clue] = CLUES) -> list[Place]:
        """Where free text has secrets, in order."""
        clues = clues_in(text, clues)
        if not clues and not self._paths:
            return []
        found = find_secrets(text, clues, self._kind_of, bool(self._paths))
        places = list(islice(found, MAX_MASKS + 1))
        return merged(places) if len(places) <= MAX_MASKS else [(0, len(text))]

    def is_secret_key(self, key: str) -> bool:
        return self.is_secret([key], '"')

    def is_secret(self, path: Sequence[str | int], token: str) -> bool:
        """Whether the value at this path, which starts with this token, is secret by its key."""
        if not path or not isinstance(key := path[-1], str):
            return False
        if self._paths and self._matches_pattern(path):
            return True
        if token in NOTHING:
            return False
        kind = names.kind_of(key)
        if kind is None:
            above = path[-2] if len(path) > 1 else 0
            if not isinstance(above, str):
                return False
            if names.kind_of(above) is Kind.UNLESS_OBJECT:
                return folded(key) not in OPEN_IN_AUTH
            return key == "number" and above[-4:].lower() == "card"
        if kind is Kind.UNLESS_OBJECT:
            return token != "{"
        if kind is Kind.IF_NESTED:
            return token == "{"
        if key == "PWD" and token.startswith(('"/', '"\\/')):
            return False  # The shell's working directory.
        return kind is Kind.SECRET or token[0] in '"{['

    def _kind_of(self, name: str) -> Kind | None:
        return Kind.SECRET if self._paths and self._matches_pattern([name]) else names.kind_of(name)

    def _matches_pattern(self, path: Sequence[str | int]) -> bool:
        inside_out = (key[-names.MAX_NAME_LENGTH :] for key in reversed(path) if type(key) is str)
        keys = list(islice(inside_out, max(map(len, self._paths))))[::-1]
        return any(
            # The dots of a pattern may also be part of one key.
            fnmatchcase(folded(keys[-1]), "".join(parts))
            or (
                1 < len(parts) <= len(keys)
                and all(map(fnmatchcase, map(folded, keys[-len(parts) :]), parts))
            )
            for parts in self._paths
        )


def _with_arg_name(path: list[Any], arg_names: Mapping[Any, str]) -> list[Any]:
    """A flow's data holds the data of its tasks, so arguments can be at any depth."""
    for at in range(1, len(path)):
        if path[at - 1] == "args" and (name := arg_names.get(tuple(path[: at + 1]))):
            return [*path[:at], name, *path[at + 1 :]]
    return path


class _Search:
    """One pass over a valid JSON text."""

    def __init__(
        self, rules: Rules, text: str, clues: Sequence[Clue], known: Scrubber | None, depth: int
    ) -> None:
        self._rules, self._text, self._clues = rules, text, clues
        self._known, self._depth = known, depth
        self._hidden: list[Hidden] = []
        self._has_names = False  # Whether a string may name a secret that stands beside it.

    def run(self) -> list[Hidden]:
        if self._needs_paths():
            self._visit_all()
        else:
            self._visit_clues()
        if len(self._hidden) > MAX_MASKS:
            return [Hidden(0, len(self._text), MASK_JSON)]
        hits = self._has_names and list(paired_values(self._text, self._is_secret))
        return self._with_hits(hits) if hits else self._hidden

    def _needs_paths(self) -> bool:
        """Whether a value may be secret with no clue in it or in its own key."""
        text = self._text
        if self._known or self._rules.patterns or "\\" in text or ARG_NAMES in text:
            return True
        return len(text) > MAX_MASKS or any(clue.piece in ("auth", "card") for clue in self._clues)

    def _visit_clues(self) -> None:
        """Only the strings that hold a clue. With no escapes, quotes tell where those are."""
        text, lower, done = self._text, lower_ascii(self._text), 0
        pieces = (re.finditer(re.escape(clue.piece), lower) for clue in self._clues)
        for at in sorted(match.start() for matches in pieces for match in matches):
            if at < done or text.count('"', done, at) % 2 == 0:
                done = max(done, at)
                continue
            start, done = text.rfind('"', 0, at), text.find('"', at) + 1
            if colon := _COLON.match(text, done):
                walk = Walk(text, colon.end())
                if self._is_secret(text[start + 1 : done - 1], next(iter(walk))):
                    done = walk.skip()
                    self._hidden.append(Hidden(walk.start, done, MASK_JSON))
            else:
                self._check_string(start, text[start:done])

    def _visit_all(self) -> None:
        rules, known = self._rules, self._known
        arg_names: dict[tuple[Any, ...], str] = {}
        walk = Walk(self._text)
        for token in walk:
            path = walk.path
            if known and path and isinstance(path[-1], str):
                self._check_key(path[-1], walk.key_span, known)
            if len(path) > 1 and path[-2] == ARG_NAMES:
                arg_names[(*path[:-2], "args", path[-1])] = token[1:-1]
            elif arg_names:
                path = _with_arg_name(path, arg_names)
            if rules.is_secret(path, token) or (known and known.is_number(token)):
                self._hidden.append(Hidden(walk.start, walk.skip(), MASK_JSON))
            elif token[0] == '"' and self._needs_a_look(token):
                self._check_string(walk.start, token)
            if len(self._hidden) > MAX_MASKS:
                return

    def _needs_a_look(self, token: str) -> bool:
        if self._known or self._rules.patterns or "\\" in token:
            return True
        lower = token.lower()
        for clue in self._clues:  # noqa: SIM110  A generator would double the time of a search.
            if clue.piece in lower:
                return True
        return False

    def _is_secret(self, name: str, token: str) -> bool:
        return self._rules.is_secret([name], token)

    def _check_key(self, key: str, span: Place, known: Scrubber) -> None:
        # Keys are mostly words, and a password such as "name" must not hide them all.
        if (places := known.places(key)) and any(looks_random(key[a:b]) for a, b in places):
            self._hidden.append(_with_masks(span, key, merged(places)))

    def _check_string(self, start: int, token: str) -> None:
        value, span = decode_string(token), (start, start + len(token))
        self._has_names = self._has_names or may_name(value, self._is_secret)
        if _HOLDS_JSON.match(value) and is_json(value, strict=False):
            if inner := self._rules.find(value, self._known, self._depth + 1):
                masked = json.dumps(splice(value, inner), ensure_ascii=False)
                self._hidden.append(Hidden(*span, masked, embedded=tuple(inner)))
        elif places := self._places_in(value):
            self._hidden.append(_with_masks(span, value, places))

    def _places_in(self, value: str) -> list[Place]:
        places = self._rules.find_in_text(value, self._clues)
        return self._known.add_places(value, places) if self._known else places

    def _with_hits(self, hits: list[Hit]) -> list[Hidden]:
        """A value may come before its name, so these are placed last. The outermost wins."""
        found: list[Hidden] = []
        both: list[Hit | Hidden] = [*hits, *self._hidden]
        for one in sorted(both, key=_order):
            if found and _order(one)[0] < found[-1].end:
                continue
            if isinstance(one, Hidden):
                found.append(one)
                continue
            (start, token), offset = one
            if offset:
                value = decode_string(token)
                places = merged([(offset, len(value)), *self._places_in(value)])
                found.append(_with_masks((start, start + len(token)), value, places))
            else:
                walk = Walk(self._text, start)
                next(iter(walk))
                found.append(Hidden(start, walk.skip(), MASK_JSON))
        return found


def _order(one: Hit | Hidden) -> tuple[int, int]:
    return (one.start, 1) if isinstance(one, Hidden) else (one.item.start, -(not one.offset))


def _with_masks(span: Place, value: str, places: list[Place]) -> Hidden:
    masked = splice(value, (Span(*place, MASK) for place in places))
    return Hidden(*span, json.dumps(masked, ensure_ascii=False), tuple(places))


def secrets_of(text: str, hidden: Iterable[Hidden]) -> Iterator[str]:
    """The values behind the masks, to be looked for elsewhere."""
    for one in hidden:
        source = text[one.start : one.end]
        if one.embedded:
            yield from secrets_of(decode_string(source), one.embedded)
        elif one.places:
            value = decode_string(source)
            for secret in (value[start:end] for start, end in one.places):
                yield secret
                if secret[0] in "[{(" or "\n" in secret:
                    yield from _values_in_broken(secret)
        elif source[0] == '"' and source.find('"', 1) == len(source) - 1 and "\\" not in source:
            yield source[1:-1]
        elif is_json(source, strict=False):
            scalars = (token for token in Walk(source) if token not in ("{", "[", *NOTHING))
            yield from (decode_string(token) if token[0] == '"' else token for token in scalars)
        else:
            yield from _values_in_broken(source)


def _values_in_broken(text: str) -> Iterator[str]:
    return ("".join(match.groups("")) for match in _QUOTED.finditer(text))
