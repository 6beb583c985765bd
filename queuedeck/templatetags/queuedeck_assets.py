"""The style sheets and scripts that every page loads."""

from django import template
from django.contrib.staticfiles.storage import staticfiles_storage
from django.templatetags.static import static

register = template.Library()

_STYLES = ("base", "layout", "controls", "tables", "overlays", "detail", "alerts")
_SCRIPTS = ("live", "actions", "forms", "readings", "selection", "clock", "keys", "preferences")
# The standalone site joins the parts into one file. A host project's storage serves each.
BUNDLES = {
    "queuedeck/css/console.css": [f"queuedeck/css/{name}.css" for name in _STYLES],
    "queuedeck/js/console.js": [f"queuedeck/js/{name}.js" for name in _SCRIPTS],
}


@register.filter
def asset_urls(bundle: str) -> list[str]:
    is_joined = getattr(staticfiles_storage, "joins_bundles", False)
    return [static(name) for name in ([bundle] if is_joined else BUNDLES[bundle])]
