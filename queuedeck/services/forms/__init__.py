"""The form of each action, for pages and the admin. Most follow from the action's arguments."""

from queuedeck.services.forms import bulk, jobs, queues, schedulers, secrets
from queuedeck.services.forms.base import ActionForm, Subject

PLAIN = (
    *("cancel_job", "promote_job", "pause_queue", "resume_queue", "lift_rate_limit"),
    *("pause_scheduler", "resume_scheduler", "repair_scheduler", "run_scheduler"),
    *("pause_worker", "resume_worker", "stop_worker", "stop_operation", "revoke_token"),
)
FORMS: dict[str, type[ActionForm]] = {
    **dict.fromkeys(PLAIN, ActionForm),
    **jobs.FORMS,
    **queues.FORMS,
    **schedulers.FORMS,
    **bulk.FORMS,
    **secrets.FORMS,
}

__all__ = ["FORMS", "ActionForm", "Subject"]
