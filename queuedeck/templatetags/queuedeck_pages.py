"""How pages write numbers, durations, times and JSON. Plain functions, cheap enough for any row."""

import re
from datetime import UTC, datetime, timedelta
from html import escape

from django import template
from django.utils.safestring import SafeString

from queuecore.model.times import MILLISECOND
from queuedeck import exactjson
from queuedeck.wording import NOTHING, counted, stamp

register = template.Library()
register.filter("counted", counted)
register.filter("stamp", stamp)

UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
# Past this, colour would cost more time and bytes than it is worth.
COLOURED_CHARACTERS = 20_000
MAX_UNCUT_NAME = 16
JSON_PART = re.compile(r'("(?:[^"\\]++|\\.)*+")(:?)|[^\s"\[\]{},:]++')


@register.simple_tag
def icon(name: str) -> SafeString:
    return SafeString(f'<svg class="i" aria-hidden="true"><use href="#i-{escape(name)}"/></svg>')


@register.filter
def count(number: float | None) -> str:
    return NOTHING if number is None else f"{round(number):,}"


@register.filter
def short_name(name: str) -> str:
    """A task's path differs from its neighbours' at the end, which a narrow box would cut off."""
    parts = name.split(".")
    is_path = len(parts) > 2 and all(part.isidentifier() for part in parts)
    return parts[-1] if is_path and len(name) > MAX_UNCUT_NAME else name


@register.filter
def rate(number: float) -> str:
    """Like `count`, with a fraction where it matters."""
    return count(number) if number >= 10 else f"{number:.2g}" if number >= 0.01 else "<0.01"


@register.filter
def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


@register.filter
def size(number: float | None) -> str:
    if number is None:
        return NOTHING
    for unit in ("B", "KiB", "MiB", "GiB"):  # noqa: B007  The last one reached is used.
        if number < 1024 or unit == "GiB":
            break
        number /= 1024
    return f"{number:,.1f}".removesuffix(".0") + f" {unit}"


@register.filter
def span(length: timedelta | float | None) -> str:
    """A timedelta or seconds in its two largest units, as clock.js also writes it."""
    if length is None:
        return NOTHING
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    for index, (unit, whole) in enumerate(UNITS[:-1]):
        if seconds >= whole:
            smaller, part = UNITS[index + 1]
            rest = int(seconds % whole // part)
            return f"{int(seconds // whole)}{unit}" + (f" {rest}{smaller}" if rest else "")
    return f"{max(int(seconds), 0)}s"


@register.filter
def fine_span(length: timedelta | float | None) -> str:
    """Like `span`, with fractions where they matter. A number is milliseconds."""
    if length is None:
        return NOTHING
    ms = length / MILLISECOND if isinstance(length, timedelta) else length
    if ms < 1000:
        return f"{max(ms, 0):.0f}ms"
    return f"{ms / 1000:.3g}s" if ms < 60_000 else span(ms / 1000)


@register.filter
def relative(moment: datetime | None) -> str:
    """ "in 5m" or "5m ago", kept moving by clock.js, with the exact time as its tooltip."""
    if moment is None:
        return NOTHING
    ahead = (moment - datetime.now(UTC)).total_seconds()
    if ahead > 0:
        return _ticking(moment, "", f"in {span(ahead)}")
    # Past the first minute, ticking seconds down a whole table would only distract.
    return _ticking(moment, "", f"{span(-ahead if ahead > -60 else -ahead // 60 * 60)} ago")


@register.filter
def since(moment: datetime | None) -> str:
    """How long it has been, counting up."""
    return (
        NOTHING if moment is None else _ticking(moment, "since", span(datetime.now(UTC) - moment))
    )


def _ticking(moment: datetime, kind: str, text: str) -> SafeString:
    exact = moment.isoformat(timespec="milliseconds")
    return SafeString(
        f'<time datetime="{exact}" title="{stamp(moment)}" data-tick="{kind}">{text}</time>'
    )


@register.filter
def badge(state: str | None) -> SafeString:
    name = escape(state or "unknown")
    return SafeString(f'<span class="badge {name}">{name.replace("-", " ")}</span>')


@register.filter
def json_code(text: str) -> str:
    """Indented and coloured. No digit or escape is respelled."""
    if len(text) > 50 * COLOURED_CHARACTERS:
        return text
    text = exactjson.pretty(text)
    if len(text) > COLOURED_CHARACTERS:
        return text

    def colour(part: re.Match[str]) -> str:
        kind = "k" if part[2] else "s" if part[1] else "n"
        return f'<span class="{kind}">{part[0]}</span>'

    return SafeString(JSON_PART.sub(colour, escape(text, quote=False)))
