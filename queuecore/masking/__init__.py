"""Hides secrets in a job and in text about it. It works on JSON text, so the rest stays exact."""

from queuecore.masking.jobs import JobMask
from queuecore.masking.rules import Rules
from queuecore.masking.scrubbing import MASK

__all__ = ["MASK", "JobMask", "Rules"]
