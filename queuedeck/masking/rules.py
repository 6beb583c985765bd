"""Which values are secret."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

from queuedeck.conf import get_config
from queuedeck.jsonspans import Span, Walk, decode_string, is_json, splice

MASK = "[masked]"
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
HARMLESS_NUMBER = re.compile(r"tokens|count\Z|expir|length\Z|ttl")  # max_tokens: 100
LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)\Z")
ESCAPED_ASCII = re.compile(r"\\u00[2-7]")
HOLDS_JSON = re.compile(r'"(?: |\\[nrt])*[{\[]')
CLUES = (*PARTS, *(word + end for word in WORDS for end in "\"'\\"))
DEEPEST_EMBEDDING = 4


def rules_for(queue: str, job_name: str | None) -> Rules:
    config = get_config()
    more = config.mask(queue, job_name or "") if config.mask else None
    return _rules((*config.secret_keys, *([more] if isinstance(more, str) else more or ())))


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
        spans = []
        walk = Walk(text)
        for token in walk:
            if self._is_secret(walk.path, token):
                spans.append(walk.replace(MASK_JSON, with_paths))
            elif HOLDS_JSON.match(token) and is_json(inner := decode_string(token), strict=False):
                # A request body kept as a string.
                masked = splice(inner, self.spans(inner, depth + 1))
                if masked != inner:
                    spans.append(walk.replace(json.dumps(masked, ensure_ascii=False), with_paths))
        return spans

    def _may_hold_secrets(self, text: str) -> bool:
        """A quick look that spares most payloads the walk."""
        if self._paths or ESCAPED_ASCII.search(text):
            return bool(text)
        folded = _folded(text)
        return any(map(folded.__contains__, CLUES))

    def _is_secret(self, path: Sequence[str | int], token: str) -> bool:
        if not path or not isinstance(key := path[-1], str):
            return False
        if self._paths and self._matches_pattern(path):
            return True
        if token in ("true", "false", "null", '""'):
            return False
        kind = _key_kind(key[-200:])
        if kind == "word":
            return token != "{"  # "auth": {"user": ..., "password": ...} keeps its user.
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


_rules = lru_cache(maxsize=256)(Rules)


def _folded(text: str) -> str:
    return text.lower().replace("_", "").replace("-", "").replace(" ", "").replace(".", "")


@lru_cache(maxsize=4096)
def _key_kind(key: str) -> str | None:
    folded = HARMLESS_WORD.sub("/", _folded(key))
    if any(part in folded for part in PARTS):
        return "unless number" if HARMLESS_NUMBER.search(folded) else "part"
    last = LAST_WORD.search(key)
    return "word" if last and last[0].lower() in WORDS else None
