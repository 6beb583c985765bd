"""Hides secrets in a job and in text about it. It works on JSON text, so the rest stays exact."""

from queuecore.model.masking.jobs import JobMask
from queuecore.model.masking.rules import Rules
from queuecore.model.masking.scrubbing import MASK

__all__ = ["MASK", "JobMask", "Rules"]
