"""Finds secrets in free text: headers, config files, commands, connection strings, messages."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from queuecore.masking import values
from queuecore.masking.clues import Clue, lower_ascii
from queuecore.masking.commands import PROGRAMS, secrets_in_commands
from queuecore.masking.names import Kind, folded, one_of
from queuecore.masking.tables import secrets_in_table
from queuecore.masking.values import Place, is_placeholder, is_sentence, looks_random

LOOK_BACK = 100
# The two fields of a pair such as {"name": "DB_PASSWORD", "value": ...}.
NAME_FIELD = r"(?:[a-z_]{0,20}(?:name|key)|k|header|field|param(?:eter)?|var(?:iable)?|label|id)"
VALUE_FIELD = r"(?:[a-z_]{0,20}values?|v|val|content)"
CREDENTIAL_HEADER = re.compile(r"(?:proxy-|http_)?authorization|(?:set-|http_)?cookie|x-.*", re.I)

_NAME = re.compile(r"[\w.-]*+")
_WORD_BEFORE = re.compile(r"\b[A-Za-z2]++ \Z")
_SEPARATOR = re.compile(
    r"""(?P<closed>(?:\\{0,7}+["'`]|\]|%5[Dd]|&quot;|&#x27;|%22){0,2})"""
    r"(?:\x1b\[[\d;]{0,12}+m){0,3}+[ \t]{0,40}+"  # A terminal's colour codes
    r"(?P<sign>=>|[:?]=|=(?!=)|:(?!:|//)|%3[DdAa])(?:\x1b\[[\d;]{0,12}+m){0,3}+(?P<space>[ \t]*+)"
)
_LINE_START = re.compile(
    r"(?:\A|[\r\n]|\\n)([ \t]*+)(?:[-<>#] ?|(?i:export|set|env|arg) |\$env:)?\Z"
)
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|apikey|negotiate|ntlm) ++(?=\S)")
_DIGIT_GROUPS = re.compile(r"\d{3,6}+(?:[ -]\d{2,6}+){1,4}+(?!\w)")
_NUMBER = re.compile(r"""["']?[\d.,]{1,20}+(?![\w-])""")
_BLOCK_START = re.compile(r"(?:[|>][+-]?\d?)?[ \t]*+\r?\n")
_BRACES = re.compile(r"\{((?:[^}]|\}\}){1,200}+)\}(?=;|\s|\Z)")
_SOURCE = re.compile(r"(?:await |new )?([A-Za-z_][\w.]{0,80}+)([(\[](?!\d)|[,)}]|\s|\Z)")
_QUERY_END = re.compile(r"""[\s&"<>]|'(?!\w)|[,)]{1,3}+(?!\S)""")
_ENCODED_END = re.compile(rf"%26|{_QUERY_END.pattern}")
_ELEMENT = re.compile(r"(?:\s[^<>]{0,300}+)?>(?:<!\[CDATA\[(.{1,2000}?)\]\]>|([^<]++))</", re.S)
_NEXT_ITEM = re.compile(r"""\\{0,7}+["'],\s{0,40}+(?=b?\\{0,7}+["'])""")
_LABEL_BEFORE = re.compile(rf"""\b{NAME_FIELD}(?:\\*+["'])? ?(?:=>|[:=>]) ?\\*+["']?\Z""", re.I)
_FIELD = re.compile(
    rf"""(?<![\w-])(?:(?P<value>{VALUE_FIELD})|name|\w{{0,20}}key)"""
    r"""(?:\\{0,7}+["'])? ?(?:=>|[:=]) ?"""
    r"|(?P<end>[{}<>]|\n[ \t]*+(?:- |\r?\n))",
    re.I,
)
# The value after a name in XML, and in a multipart form.
_FOLLOWING = re.compile(r'</\w{1,20}>\s*+<(?i:value|string)>([^<]++)|"\r?\n\r?\n([^\r\n]++)')
_SPACED = re.compile(r"[ \t]++(?:\\\n\s*+)?(?P<verb>(?:is|was|provided|given):? )?")
_DIRECTIVE = re.compile(
    r"(?:\blogin \S+\s+password|(?:\A|\n)\s*+(?:requirepass|masterauth)"
    r"|\b(?:ENV|[Ss][Ee][Tt]x?) \S+)\Z"
)
_SWITCH = re.compile(rf"-+{one_of('no ask use with skip show prompt require reset rotate')}-")
_PASSWORD = re.compile(r"(?:passw(?:or)?d|passphrase)\Z")
_IN_LIST = re.compile(r"; ?\w{1,20}+ \Z")
_DIGEST = re.compile(r"(?:Digest|OAuth|AWS4-\S{1,20}+|Signature|[A-Z][\w-]{1,20}+) (?=\S)")
_CLASS_NAME = re.compile(r"(?:\w+\.)*(?:Invalid|Bad|Expired|Missing|No|Wrong)[A-Z]\w+")
_MORE_WORDS = re.compile(r" [A-Za-z]++(?![:=\w-])")
_CLOSING_QUOTE = re.compile(r"""["'](?:[\s),+]|\Z)""")
_PAIR_START = re.compile(r"""[(\[]b?\\*+["']\Z""")
_PAIR_END = re.compile(r"""\\*+["'][)\]]""")
_GENERATED = re.compile(r"(?=\D*+\d)(?=[^A-Za-z]*+[A-Za-z])[\w.~+/=-]{12,}+")
_WRAPPER = re.compile(r"""[A-Z]\w{1,30}+\((?=b?["'])""")  # SecretStr('...')
_MESSAGES = re.compile(r"""\[["'][A-Z][a-z]++ [\w ,]{1,200}+\.["']""")  # A form's errors
_LETTER = re.compile(r"-[A-Za-z]")


def find_secrets(
    text: str, clues: Sequence[Clue], kind_of: Callable[[str], Kind | None], every_name: bool
) -> Iterator[Place]:
    """In no order, and perhaps overlapping. With `every_name`, also names that have no clue."""
    for clue in clues:
        if clue.finds == "command":
            yield from secrets_in_commands(text)
        elif clue.finds == "format":
            places = (match.span(match.lastindex or 0) for match in clue.pattern.finditer(text))
            yield from (
                (start, end) for start, end in places if not is_placeholder(text[start:end], 0)
            )
    if "\n" in text:
        yield from secrets_in_table(text, kind_of)
    reader = _Reader(text, kind_of)
    for start, end in _every_name(text) if every_name else _names_at_clues(text, clues):
        yield from reader.secrets_of(start, end)


def _every_name(text: str) -> Iterator[Place]:
    return (match.span() for match in _NAME.finditer(text) if match[0])


def _names_at_clues(text: str, clues: Sequence[Clue]) -> Iterator[Place]:
    lower = lower_ascii(text)
    patterns = (
        (clue.pattern, text if clue.cased else lower) for clue in clues if clue.finds == "name"
    )
    hits = heapq.merge(
        *(map(re.Match.span, pattern.finditer(within)) for pattern, within in patterns)
    )
    end = 0
    for first, last in hits:
        if last > end:
            before = text[max(first - LOOK_BACK, 0) : first][::-1]
            end = _name_end(text, last)
            yield first - _name_end(before, 0), end


def _name_end(text: str, at: int) -> int:
    match = _NAME.match(text, at)
    return match.end() if match else at


@cache
def _line_end(sign: str, quote: str, in_list: bool) -> re.Pattern[str]:
    """A value that has its line to itself may hold spaces, so it ends only where another starts."""
    ends = [r"[\r\n]", r"\\[nr](?=[\w.-]{1,60}+ ?[:=]|\\|['\"])"]
    if quote:
        ends.append(rf"\\?{quote}(?!\w)")
    if sign == "=":
        programs = "|".join([*PROGRAMS, "psql", r"pg_\w+", r"python3?", "node", "npm", "make"])
        ends += [r"[;&] ?[\w .\[\]%-]{1,40}+=", r",? [\w.-]{1,40}+=", r";(?!\S)"]
        ends += [rf" (?:(?:[\w.-]{{1,40}}+ ){{0,2}}--?\w|\.?/\w|&&|\\\n|(?:{programs})\b)"]
    if in_list:
        ends.append(r""";|["'](?:[,)\]}]|\Z)""")
    return re.compile("|".join(ends))


class _Reader:
    """Reads the value that belongs to each secret name. Names must come in their order."""

    def __init__(self, text: str, kind_of: Callable[[str], Kind | None]) -> None:
        self.text = text
        self.kind_of = kind_of
        self.done = 0  # Up to here, the text has been read as a value.
        self.last_label = 0

    def secrets_of(self, start: int, end: int) -> Iterator[Place]:
        text = self.text
        if start < self.done:
            return
        if text[start - 1 : start + 1] in ("\\n", "\\t"):  # A line break, as `repr` writes it.
            start += 1
        kind = self.kind_of(text[start:end])
        if kind is None and (word := self._before(_WORD_BEFORE, start)):  # "API key"
            start = word.start()
            kind = self.kind_of(text[start:end])
        if kind in (None, Kind.IF_NESTED) or text[end - 1] == ".":
            return
        self.start, self.end, self.name, self.kind = start, end, text[start:end], kind
        self.previous = text[start - 1 : start]
        for shape in (self._labelled, self._element, self._assigned, self._listed, self._spaced):
            if place := shape():
                self.done = max(self.done, place[1])
                if place[0] < place[1]:
                    yield place
                return

    def _before(self, pattern: re.Pattern[str], at: int) -> re.Match[str] | None:
        return pattern.search(self.text, max(at - LOOK_BACK, 0), at)

    def _labelled(self) -> Place | None:
        """`name: DB_PASSWORD` with a `value:` after or before it."""
        text = self.text
        if _SEPARATOR.match(text, self.end) or not (
            label := self._before(_LABEL_BEFORE, self.start)
        ):
            return None
        if following := _FOLLOWING.match(text, self.end):
            return following.span(following.lastindex or 0)
        since, self.last_label = max(self.last_label, self.done), self.end
        if (field := _FIELD.search(text, self.end)) and field["value"]:
            return self._field_value(field)
        place = None
        while field := _FIELD.search(text, since, label.start()):
            place = self._field_value(field) if field["value"] else None
            since = max(field.end(), place[1]) if place else field.end()
        return place

    def _field_value(self, field: re.Match[str]) -> Place:
        text, at = self.text, field.end()
        if values.OPENING_QUOTE.match(text, at) or is_placeholder(text, at):
            return values.read_word(text, at)
        if line := self._before(_LINE_START, field.start()):
            return self._block(at, line) or values.read_until(text, at, _line_end(":", "", False))
        return values.read_word(text, at)

    def _element(self) -> Place | None:
        """`<password>...</password>`"""
        element = self.previous in ("<", ":") and _ELEMENT.match(self.text, self.end)
        if not element or not (value := element[element.lastindex or 0]).strip():
            return None
        return None if self._is_open(value, 0) else element.span(element.lastindex or 0)

    def _assigned(self) -> Place | None:
        """`name=value` and `name: value`, in all their spellings."""
        text = self.text
        if not (separator := _SEPARATOR.match(text, self.end)):
            return None
        at, sign = separator.end(), separator["sign"]
        in_query = self.previous in ("?", "&")
        line = None if in_query else self._before(_LINE_START, self.start)
        # As in `-H "Authorization: ..."`, where the name and the value share their quotes.
        quote = self.previous if self.previous in ("'", '"') and not separator["closed"] else ""
        if self._is_open(text, at) or (quote and text.startswith(quote, at)):
            return None
        if line and sign == ":" and _BLOCK_START.match(text, at):
            return None if self.kind is Kind.UNLESS_OBJECT else self._block(at, line)
        if values.OPENING_QUOTE.match(text, at):
            return self._quoted(at)
        if wrapper := _WRAPPER.match(text, at):
            return values.read_word(text, wrapper.end())
        if braces := _BRACES.match(text, at) if self.previous == ";" else None:
            return braces.span(1)
        if values.OPENING_BRACKET.match(text, at):
            keeps_user = self.kind is Kind.UNLESS_OBJECT and text[at] == "{"
            is_open = keeps_user or _MESSAGES.match(text, at)
            return None if is_open else values.read_brackets(text, at)
        if sign.startswith("%"):
            return values.read_until(text, at, _ENCODED_END)
        if (in_query or self.previous == "#") and separator[0].endswith("=") and not line:
            return None if separator["space"] else values.read_until(text, at, _QUERY_END)
        if self._is_source_code(separator, line):
            return None
        return self._bare(separator, bool(line), quote)

    def _bare(self, separator: re.Match[str], own_line: bool, quote: str) -> Place | None:
        text, at, sign = self.text, separator.end(), separator["sign"]
        header = CREDENTIAL_HEADER.fullmatch(self.name)
        if scheme := _SCHEME.match(text, at):
            at = scheme.end()
            return None if values.is_common_word(text, at) else values.read_word(text, at)
        if digits := _DIGIT_GROUPS.match(text, at):
            return digits.span()
        if sign == "=" and separator[0] == "= " and not own_line and is_sentence(text, at):
            return None
        if sign == ":" and not separator["closed"] and self._is_prose(separator, own_line, quote):
            return None
        in_list = sign == "=" and ";" in text[max(self.start - 2, 0) : self.start]
        in_list |= sign == "=" and bool(self._before(_IN_LIST, self.start))
        to_line_end = header and (folded(self.name).endswith("cookie") or _DIGEST.match(text, at))
        if own_line or quote or in_list or to_line_end:
            return values.read_until(text, at, _line_end(sign, quote, in_list))
        return values.read_word(text, at)

    def _is_prose(self, separator: re.Match[str], own_line: bool, quote: str) -> bool:
        """After a colon, a message is as likely as a value: "Invalid token: bad signature"."""
        text, at = self.text, separator.end()
        ahead = text[at : at + LOOK_BACK]
        word = ahead[: values.read_until(ahead, 0, values.WORD_END)[1]]
        in_path = self.previous in ("/", "@") and not text.endswith(" /", 0, self.start)
        is_verdict = self.name == "PASS" or (self.name == "pass" and len(word) < 3)
        if in_path or is_verdict or is_sentence(text, at):
            return True
        if CREDENTIAL_HEADER.fullmatch(self.name):
            return False
        if not separator["space"]:  # "auth:8080" and "token:refresh" are addresses and names.
            is_name = self.kind is Kind.UNLESS_OBJECT or self.previous == ":" or ":" in word
            return is_name or not looks_random(word)
        if _CLASS_NAME.fullmatch(self.name):
            return not looks_random(word)
        continues = _MORE_WORDS.match(ahead, len(word))
        is_phrase = (own_line or quote) and self.kind is not Kind.UNLESS_OBJECT
        return bool(continues) and not (is_phrase or looks_random(word))

    def _is_source_code(self, separator: re.Match[str], line: re.Match[str] | None) -> bool:
        """A traceback quotes lines such as `connect(password=settings.PASSWORD)`."""
        if separator[0].startswith(":") or not (value := _SOURCE.match(self.text, separator.end())):
            return False
        in_call = self.text.endswith(("(", ", "), 0, self.start) or bool(separator["closed"])
        if not in_call and not (line and len(line[1]) >= 4):
            return False
        last = value[1].rpartition(".")[2]
        is_variable = "." in value[1] or folded(self.name).endswith(folded(last))
        return value[2] in ("(", "[") or (is_variable and self.kind_of(last) is not None)

    def _is_open(self, text: str, at: int) -> bool:
        if self.name in ("PWD", "OLDPWD") and text.startswith("/", at) and self.previous != ";":
            return True  # The shell's working directory.
        is_count = self.kind is Kind.UNLESS_NUMBER and _NUMBER.match(text, at)
        return bool(is_count) or is_placeholder(text, at)

    def _quoted(self, at: int) -> Place | None:
        text = self.text
        if _CLOSING_QUOTE.match(text, at) and text.count(text[at], *self._lead()) % 2:
            return None  # The quote closes a prompt: input("Your password: ")
        start, end = values.read_word(text, at)
        if scheme := _SCHEME.match(text, start, end):
            start = end if is_placeholder(text, scheme.end()) else scheme.end()
        return start, end

    def _lead(self) -> Place:
        start = max(self.start - LOOK_BACK, 0)
        return max(start, self.text.rfind("\n", start, self.start)), self.end + 1

    def _block(self, at: int, line: re.Match[str]) -> Place | None:
        """In YAML, the lines below a key that are indented further, or are items of its list."""
        if not (opening := _BLOCK_START.match(self.text, at)):
            return None
        block = _indented(len(line[1])).match(self.text, opening.end())
        return block.span(1) if block else None

    def _listed(self) -> Place | None:
        """`('Authorization', '...')`, and `'--password', '...'` in a printed list."""
        text = self.text
        if not (gap := _NEXT_ITEM.match(text, self.end)):
            return None
        start, end = self._quoted(gap.end()) or (0, 0)
        value = text[start:end]
        if self.name.startswith("-"):
            return (start, end) if takes_value(self.name, value) else None
        is_pair = self._before(_PAIR_START, self.start) and _PAIR_END.match(text, end)
        named = CREDENTIAL_HEADER.fullmatch(self.name) or (is_pair and not self.kind_of(value))
        return (start, end) if (named and is_pair) or (is_pair and looks_random(value)) else None

    def _spaced(self) -> Place | None:
        """`--password x`, `Bearer x`, `requirepass x`, "the password is x"."""
        text = self.text
        if not (gap := _SPACED.match(text, self.end)) or self._is_open(text, gap.end()):
            return None
        at, name = gap.end(), folded(self.name)
        ahead = text[at : at + LOOK_BACK]
        word = ahead[slice(*values.read_word(ahead, 0))]
        quoted = values.OPENING_QUOTE.match(ahead)
        if values.is_common_word(text, at):
            secret = False
        elif self.name.startswith("-"):
            secret = takes_value(self.name, word) and not gap["verb"] and word != self.name.upper()
        elif self._before(_DIRECTIVE, self.end):
            secret = True
        elif _PASSWORD.search(name):
            secret = bool(quoted) or (looks_random(word) and not word.startswith(("(", "-")))
        elif gap["verb"] and word.isdecimal():
            secret = len(word) > 2
        else:
            secret = _GENERATED.fullmatch(word) is not None and self.previous != "/"
        return values.read_word(text, at) if secret else None


def takes_value(flag: str, following: str) -> bool:
    """Whether the word after a flag with a secret name is its value."""
    return not (_SWITCH.match(flag) or following.startswith("--") or _LETTER.fullmatch(following))


@cache
def _indented(depth: int) -> re.Pattern[str]:
    indent = rf"(?:[ \t]{{{depth + 1}}}|[ \t]{{{depth}}}(?=- ))[ \t]*+"
    return re.compile(rf"{indent}([^\r\n]++(?:[\r\n]++{indent}[^\r\n]*+)*+)")
