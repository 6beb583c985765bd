"""Hides secrets in whatever leaves the server. It works on JSON text, so the rest stays exact."""

from queuedeck.masking.jobs import JobMask
from queuedeck.masking.restoring import has_masks, masks_a_secret, restore
from queuedeck.masking.rules import Rules, rules_for
from queuedeck.masking.scrubbing import MASK

__all__ = ["MASK", "JobMask", "Rules", "has_masks", "masks_a_secret", "restore", "rules_for"]
