"""`queuecore.masking` with the project's own rules, and editing with the masks on."""

from queuecore.masking import MASK, Rules
from queuedeck.masking.project import JobMask, rules_for
from queuedeck.masking.restoring import has_masks, masks_a_secret, restore

__all__ = ["MASK", "JobMask", "Rules", "has_masks", "masks_a_secret", "restore", "rules_for"]
