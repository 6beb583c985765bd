"""Which values are secret."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

from queuecore.jsonspans import Span, Walk, decode_string, is_json, splice
from queuecore.masking.scrubbing import MASK, TELLING, Scrubber

MASK_JSON = f'"{MASK}"'

# Secret anywhere in a key, whatever the case and separators.
PARTS = (
    *("password", "passwd", "passphrase", "secret", "token", "credential", "authorization"),
    *("apikey", "privatekey", "accesskey", "signingkey", "encryptionkey", "sessionkey"),
    *("sessionid", "cookie", "cardnumber", "creditcard", "connectionstring"),
)
# Too short for that ("author", "shipping"), so secret only as the last word of a key.
WORDS = ("auth", "pass", "pwd", "pin", "otp", "jwt", "dsn", "bearer", "cvv", "cvc", "ssn")
HARMLESS_WORD = re.compile("secretar|tokeni[sz]")
HARMLESS_NUMBER = re.compile(r"tokens|(?<!ac)count\Z|expir|length\Z|ttl")  # max_tokens: 100
LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)\Z")
ESCAPED_ASCII = re.compile(r"\\u00[2-7]")
HOLDS_JSON = re.compile(r"\s*[{\[]")
CLUES = (*PARTS, *(word + end for word in WORDS for end in "\"'\\="))
DEEPEST_EMBEDDING = 4
ARG_NAMES = "arg_names"  # In a task's data, ahead of "args": the key that each would have.
OPEN_IN_AUTH = {"user", "username", "login", "type", "scheme", "method", "provider"}
NOTHING = ("true", "false", "null", '""', "True", "False", "None", "undefined")

URL_PASSWORD = re.compile(r':\\*+/\\*+/[^\s/:@"]*+:([^\s/?#"]+)@')
# In a query, a form or a connection string. The space leaves out a call's keyword arguments.
PARAMETER = re.compile(r"""(?:\A|[?&;#]|(?<![,\s]) )([\w.-]{1,100}+)=(?=[^\s&;"'=])""")
PARAMETER_VALUE = re.compile(r"""[^\s&;"']++""")
QUOTED_KEY = re.compile(r"""["']([\w.-]{1,100}+)["'] ?: ?(?=["'])""")
QUOTED_VALUE = re.compile(r"""(?<=")(?:[^"\\\n]|\\.)*+|(?<=')(?:[^'\\\n]|\\.)*+""")
MAY_HOLD_MORE = re.compile(r"[=@'\\]")


class Rules:
    """The built-in keys, and `patterns` such as "email", "*_iban" or "customer.address"."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self.patterns = patterns
        self._paths = [[_folded(part) for part in pattern.split(".")] for pattern in patterns]

    def mask(self, text: str) -> str:
        return splice(text, self.spans(text))

    def spans(self, text: str, depth: int = 0, with_paths: bool = False) -> list[Span]:
        """Where the secret values are, in order."""
        if not self._may_hold_secrets(text):
            return []
        if depth > DEEPEST_EMBEDDING or not is_json(text, strict=False):
            # Where its secret ends cannot be told, so none of it is shown.
            return [Span((), 0, len(text), MASK_JSON)]
        spans, values = self._find(text, depth, with_paths, None)
        if values:
            # A token is often repeated in the link that carries it.
            echoes = Scrubber(values, TELLING)
            if any(echoes.places(splice(text, spans))):
                return self._find(text, depth, with_paths, echoes)[0]
        return spans

    def is_secret_key(self, key: str) -> bool:
        return self._is_secret([key], '"')

    def spans_in_string(self, text: str, depth: int = 0) -> list[Span]:
        """For a string's content, which may be a request's body, a URL or a message."""
        if HOLDS_JSON.match(text) and is_json(text, strict=False):
            return self.spans(text, depth + 1)
        return self.spans_in_prose(text)

    def spans_in_prose(self, text: str) -> list[Span]:
        """Passwords in URLs, and the values of `token=...` and `"token": "..."`."""
        spans: list[Span] = []
        for start, end in sorted(self._places_in_prose(text)):
            if spans and start <= spans[-1].end:
                spans[-1] = spans[-1]._replace(end=max(end, spans[-1].end))
            elif start < end:
                spans.append(Span((), start, end, MASK))
        return spans

    def _places_in_prose(self, text: str) -> Iterator[tuple[int, int]]:
        if "@" in text:
            yield from (match.span(1) for match in URL_PASSWORD.finditer(text))
        for clue, keys, gap, values in (
            ("=", PARAMETER, 0, PARAMETER_VALUE),
            (":", QUOTED_KEY, 1, QUOTED_VALUE),
        ):
            position = 0 if clue in text else len(text)
            while key := keys.search(text, position):
                position = key.end()
                if self.is_secret_key(key[1]) and (value := values.match(text, position + gap)):
                    position = value.end()
                    is_bare = value[0].isdecimal() or value[0] in NOTHING
                    if not is_bare or self._is_secret([key[1]], value[0]):
                        yield value.span()

    def _find(
        self, text: str, depth: int, with_paths: bool, echoes: Scrubber | None
    ) -> tuple[list[Span], list[str]]:
        """The spans, and the strings that are secret as a whole."""
        spans, values = [], []
        labelled: list[str | int] | None = None  # The pair whose name looks secret.
        arg_names: dict[str | int, str] = {}
        walk = Walk(text)
        for token in walk:
            path = walk.path
            if len(path) == 2 and path[0] == ARG_NAMES:
                arg_names[path[1]] = token[1:-1]
            elif arg_names and len(path) > 1 and path[0] == "args" and path[1] in arg_names:
                path = ["args", arg_names[path[1]], *path[2:]]
            is_paired = labelled is not None and _is_value(path) and path[:-1] == labelled
            if is_paired and token not in NOTHING or self._is_secret(path, token):
                spans.append(walk.replace(MASK_JSON, with_paths))
                if token[0] == '"' and len(token) > TELLING:
                    values.append(decode_string(token))
            elif token[0] == '"':
                if _is_name(path) and " " not in token and self.is_secret_key(token[1:-1]):
                    labelled = path[:-1]
                if echoes or MAY_HOLD_MORE.search(token):
                    inner = decode_string(token)
                    masked = splice(inner, self.spans_in_string(inner, depth))
                    if (masked := echoes.scrub(masked) if echoes else masked) != inner:
                        replacement = json.dumps(masked, ensure_ascii=False)
                        spans.append(walk.replace(replacement, with_paths))
        return spans, values

    def _may_hold_secrets(self, text: str) -> bool:
        """A quick look that spares most payloads the walk."""
        if self._paths or ESCAPED_ASCII.search(text):
            return bool(text)
        if "@" in text and URL_PASSWORD.search(text):
            return True
        folded = _folded(text)
        return any(map(folded.__contains__, CLUES))

    def _is_secret(self, path: Sequence[str | int], token: str) -> bool:
        if not path or not isinstance(key := path[-1], str):
            return False
        if self._paths and self._matches_pattern(path):
            return True
        if token in NOTHING:
            return False
        kind = _key_kind(key[-200:])
        if kind == "auth":
            return token != "{"  # "auth": {"user": ..., "password": ...} keeps its user.
        if kind is None and len(path) > 1 and isinstance(above := path[-2], str):
            return _key_kind(above[-200:]) == "auth" and _folded(key) not in OPEN_IN_AUTH
        return kind == "part" or (kind == "unless number" and token[0] in '"{[')

    def _matches_pattern(self, path: Sequence[str | int]) -> bool:
        inside_out = (key for key in reversed(path) if isinstance(key, str))
        keys = list(islice(inside_out, max(map(len, self._paths))))[::-1]
        return any(
            # The dots of a pattern may also be part of one key.
            fnmatchcase(_folded(keys[-1]), "".join(parts))
            or (
                1 < len(parts) <= len(keys)
                and all(map(fnmatchcase, map(_folded, keys[-len(parts) :]), parts))
            )
            for parts in self._paths
        )


def _is_name(path: Sequence[str | int]) -> bool:
    """Headers and variables come as {"name": ..., "value": ...}, or as a list of pairs."""
    if len(path) > 1 and path[-1] == 0:
        return isinstance(path[-2], int)
    return bool(path) and path[-1] in ("name", "key", "Name", "Key")


def _is_value(path: Sequence[str | int]) -> bool:
    return bool(path) and path[-1] in (1, "value", "Value")


def _folded(text: str) -> str:
    return text.lower().replace("_", "").replace("-", "").replace(" ", "").replace(".", "")


@lru_cache(maxsize=4096)
def _key_kind(key: str) -> str | None:
    folded = HARMLESS_WORD.sub("/", _folded(key))
    if any(part in folded for part in PARTS):
        return "unless number" if HARMLESS_NUMBER.search(folded) else "part"
    last = LAST_WORD.search(key)
    if not last or (word := last[0].lower()) not in WORDS:
        return None
    return "auth" if word == "auth" else "part"
