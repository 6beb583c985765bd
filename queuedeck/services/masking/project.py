"""The project's rules: the settings `SECRET_KEYS` and `MASK`."""

from collections.abc import Iterable
from functools import lru_cache

from queuecore import Job
from queuecore.model import follow_up, masking
from queuecore.model.masking import Rules
from queuedeck.conf import get_config
from queuedeck.connections import connection_settings, join_name

_rules = lru_cache(maxsize=256)(Rules)


class JobMask(masking.JobMask):
    """A job under the rules of its queue, which is given by its full name."""

    def __init__(self, queue: str, job: Job, reveal: bool = False) -> None:
        super().__init__(job, rules_for(queue, job.name), reveal)


def template_mask(queue: str, name: str, data: str, opts: str, reveal: bool = False) -> JobMask:
    """For jobs that do not exist yet: a scheduler's, or a copy."""
    return JobMask(queue, Job(queue, "", {"name": name, "data": data, "opts": opts}), reveal)


def rules_for(queue: str, job_name: str | None) -> Rules:
    return _rules((*get_config().secret_keys, *_hook_patterns(queue, job_name)))


def rules_for_logs(job: Job) -> Rules:
    """A worker does not know its connection's alias, so the rules of every alias apply."""
    queues = (join_name(alias, job.queue) for alias in connection_settings())
    more = (pattern for queue in queues for pattern in _hook_patterns(queue, job.name))
    return _rules((*get_config().secret_keys, *more))


def _hook_patterns(queue: str, job_name: str | None) -> Iterable[str]:
    hook = get_config().mask
    patterns = hook(queue, (job_name or "").removesuffix(follow_up.SUFFIX)) if hook else None
    return [patterns] if isinstance(patterns, str) else patterns or ()
