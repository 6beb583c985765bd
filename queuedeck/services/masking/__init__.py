"""`queuecore.model.masking` with the project's own rules, and editing with the masks on."""

from queuecore.model.masking import MASK, Rules
from queuedeck.services.masking.project import JobMask, rules_for, template_mask
from queuedeck.services.masking.restoring import check_repeats, has_masks, masks_a_secret, restore

__all__ = [
    "MASK",
    "JobMask",
    "Rules",
    "check_repeats",
    "has_masks",
    "masks_a_secret",
    "restore",
    "rules_for",
    "template_mask",
]
