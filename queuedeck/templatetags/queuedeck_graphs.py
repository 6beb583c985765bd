"""Sparklines as inline SVG, so that lists need no chart library."""

from collections.abc import Sequence

from django import template
from django.utils.safestring import SafeString

register = template.Library()

HEIGHT = 24

Values = Sequence[float | None]


@register.filter
def sparkline(values: Values | None, tone: str) -> str:
    """A line that breaks where a value is unknown."""
    if not values or all(value is None for value in values):
        return ""
    path, pen = [], "M"
    for x, height in enumerate(_heights(values)):
        if height is not None:
            # "h0" leaves a dot where a value has no neighbour.
            path.append(f"{pen}{x} {HEIGHT - height}{'h0' if pen == 'M' else ''}")
        pen = "M" if height is None else "L"
    return _svg(tone, len(values) - 1, f'<path d="{"".join(path)}"/>')


@register.filter
def sparkbars(values: Values, tone: str) -> str:
    bars = "".join(
        f"M{x} {HEIGHT}v-{max(height or 0, 1 if value else 0.4)}h.75V{HEIGHT}z"
        for x, (value, height) in enumerate(zip(values, _heights(values), strict=True))
    )
    return _svg(tone, len(values), f'<path class="bars" d="{bars}"/>')


def _heights(values: Values) -> list[int | None]:
    top = max((value or 0 for value in values), default=0) or 1
    return [None if value is None else round(value / top * (HEIGHT - 2)) for value in values]


def _svg(tone: str, width: int, shape: str) -> SafeString:
    return SafeString(
        f'<svg class="spark {tone}" viewBox="0 0 {max(width, 1)} {HEIGHT}" '
        f'preserveAspectRatio="none" aria-hidden="true">{shape}</svg>'
    )
