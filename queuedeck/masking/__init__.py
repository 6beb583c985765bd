"""Hides secrets in whatever leaves the server. It works on JSON text, so the rest stays exact."""

from queuedeck.masking.jobs import JobMask
from queuedeck.masking.restoring import has_masks, restore
from queuedeck.masking.rules import MASK, Rules, rules_for

__all__ = ["MASK", "JobMask", "Rules", "has_masks", "restore", "rules_for"]
