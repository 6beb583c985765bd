"""Actions on a whole queue and its jobs."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from queuecore import ops
from queuecore.errors import Conflict
from queuecore.model.integers import whole
from queuecore.model.parsing import describe_duration
from queuecore.model.states import FINISHED, STATE_NAMES, STATES, check_state, states_named
from queuecore.model.times import MAX_DURATION_MS
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.manage import pauses
from queuecore.ops.manage.cleaning import clean, drained_states
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.services import fields
from queuedeck.services.actions.confirming import held, hold
from queuedeck.services.actions.consequences import conclude, effects_in_words, require_same_fates
from queuedeck.services.actions.protected_jobs import require_each_job
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.pauses import pause_tag
from queuedeck.services.queries.queues import get_queue_view
from queuedeck.services.serializers import StrictSerializer
from queuedeck.wording import FOR_GOOD


def queue_result(
    call: Call, message: str, count: int | None = None, job_ids: Sequence[str] = ()
) -> Result:
    return Result(message, get_queue_view(call.caller, call.queue_name), count, job_ids)


@action(
    label="Pause",
    past="paused",
    subject="queue",
    permission=Permission.PAUSE,
    states=["running"],
    commands=["pause"],
    form=Form(),
    icon="pause",
    admin="list",
)
def pause_queue(call: Call) -> Result:
    """Stop all workers from taking jobs. Running jobs finish."""
    return queue_result(call, pause_for(call))


def pause_for(call: Call) -> str:
    """Pauses the queue in the name of the call's audit entry, and says how that went."""
    is_new = ops.run(call.queue, pauses.pause_with_tag, pause_tag(call.entry))
    return f"{call.queue_name} {'is paused' if is_new else 'was paused already'}."


@action(
    label="Resume",
    past="resumed",
    subject="queue",
    permission=Permission.PAUSE,
    states=["paused"],
    commands=["resume"],
    form=Form(),
    icon="play",
    at_once=True,
    admin="list",
)
def resume_queue(call: Call) -> Result:
    """Let workers take jobs again."""
    call.queue.resume()
    return queue_result(call, f"{call.queue_name} is running again.")


def permission_to_clean(arguments: Mapping[str, Any]) -> Permission:
    """Cleaning unfinished jobs loses work, just as draining does."""
    is_finished = check_state(arguments["state"], STATE_NAMES) in FINISHED
    return Permission.CLEAN if is_finished else Permission.DRAIN


def _check_clean(call: Call, arguments: Mapping[str, Any]) -> None:
    states, grace_ms = states_named(arguments["state"]), arguments["grace_ms"]
    require_each_job(call, permission_to_clean(arguments), states, grace_ms)


def _clean_question(call: Call) -> str:
    state, grace_ms, limit = (call.arguments[name] for name in ("state", "grace_ms", "limit"))
    if not call.asked.is_complete:
        selection = call.queue.select_clean(state, timedelta(milliseconds=grace_ms), limit)
        hold(call, selection)
        conclude(call, "clean")
    age = f" older than {describe_duration(grace_ms)}" if grace_ms else ""
    return _delete_question(call, f"{wording.jobs(call.asked.total, state)}{age}")


def _delete_question(call: Call, jobs: str) -> str:
    return f"Delete {jobs} from {call.queue_name}?{effects_in_words(call.asked)} {FOR_GOOD}"


class CleanQueueSerializer(StrictSerializer):
    state = fields.ChoiceField(choices=STATE_NAMES, help_text="Which jobs to delete.")
    grace_ms = fields.MillisecondsField(
        default=0, label="Grace (ms)", help_text="Spare jobs younger than this."
    )
    limit = fields.IntegerField(default=0, help_text="Delete at most this many. 0 is no limit.")


@action(
    label="Clean",
    past="cleaned",
    subject="queue",
    permission=Permission.CLEAN,
    permission_for=permission_to_clean,
    serializer=CleanQueueSerializer,
    confirm=_clean_question,
    selects=("state", "grace_ms", "limit"),
    destructive=True,
    check=_check_clean,
    commands=["clean"],
    command_arguments=lambda message: {
        "state": message.get("state") or "completed",
        "grace_ms": whole(message.get("grace") or 0, "grace (in ms)", 0, MAX_DURATION_MS),
    },
    form=Form(
        form_class="queues.Clean",
        shown=["state", "grace_ms"],
        folded=["limit"],
        halves=["state", "grace_ms"],
        watched=["state", "grace_ms", "limit"],
        labels={
            "state": ("State", ""),
            "grace_ms": ("Older than", "Leave it empty for any age."),
            "limit": ("At most", "The oldest go first. Leave it empty for all."),
        },
    ),
    icon="clean",
    admin="list",
)
def clean_queue(call: Call, state: str, grace_ms: int, limit: int) -> Result:
    """Delete the jobs of one state that are older than a grace period."""
    require_same_fates(call, "clean")
    count = ops.run(
        call.queue, clean, state, timedelta(milliseconds=grace_ms), limit, only=held(call)
    )
    return queue_result(call, f"Deleted {wording.jobs(count, state)}.", count)


def _check_drain(call: Call, arguments: Mapping[str, Any]) -> None:
    require_each_job(call, Permission.DRAIN, drained_states(arguments["delayed"]))


def _drain_question(call: Call) -> str:
    if not call.asked.is_complete:
        hold(call, call.queue.select_drain(call.arguments["delayed"]))
        conclude(call, "drain")
    kind = "waiting and delayed" if call.arguments["delayed"] else "waiting"
    return _delete_question(call, wording.jobs(call.asked.total, kind))


class DrainQueueSerializer(StrictSerializer):
    delayed = fields.BooleanField(help_text="Delete delayed jobs too.")


@action(
    label="Drain",
    past="drained",
    subject="queue",
    permission=Permission.DRAIN,
    serializer=DrainQueueSerializer,
    confirm=_drain_question,
    selects=("delayed",),
    destructive=True,
    check=_check_drain,
    commands=["drain"],
    command_arguments=lambda message: {"delayed": bool(message.get("delayed"))},
    form=Form(watched=["delayed"], labels={"delayed": ("Delete delayed jobs too", "")}),
    icon="clean",
    button="menu",
    admin="list",
)
def drain_queue(call: Call, delayed: bool) -> Result:
    """Delete the jobs that are waiting to run. Schedules go on."""
    require_same_fates(call, "drain")
    count = call.queue.drain(delayed=delayed, only=held(call))
    return queue_result(call, f"Deleted {wording.jobs(count)}.", count)


def _obliterate_question(call: Call) -> str:
    asked = call.asked
    if not asked.is_complete:
        hold(call, call.queue.select_all(), "obliterate")
        conclude(call, "obliterate", schedulers=call.queue.get_job_schedulers_count())
    count = asked.facts["schedulers"]
    schedulers = f", its {wording.counted(count, 'scheduler')}" if count else ""
    return (
        f"Delete {call.queue_name} with its {wording.jobs(asked.total)}{schedulers} and its "
        f"settings?{effects_in_words(asked)} {FOR_GOOD}"
    )


class ObliterateQueueSerializer(StrictSerializer):
    force = fields.BooleanField(help_text="Even if jobs are running.")


@action(
    label="Obliterate",
    past="obliterated",
    subject="queue",
    permission=Permission.OBLITERATE,
    serializer=ObliterateQueueSerializer,
    confirm=_obliterate_question,
    selects=(),
    destructive=True,
    check=lambda call, _: require_each_job(call, Permission.OBLITERATE, STATES),
    form=Form(
        form_class="queues.Obliterate",
        shown=["typed_name", "force"],
        labels={"force": ("Even if jobs are running", "")},
    ),
    icon="delete",
    button="menu",
    admin="page",
)
def obliterate_queue(call: Call, force: bool) -> Result:
    """Delete the queue and everything in it."""
    require_same_fates(call, "obliterate")
    asked = call.confirmation
    if asked and call.queue.get_job_schedulers_count() > asked.facts["schedulers"]:
        raise Conflict(f"{call.queue_name} has gained a scheduler since. Nothing was deleted.")
    count = call.queue.obliterate(force=force, only=held(call))
    return Result(f"Deleted {call.queue_name} and its {wording.jobs(count)}.", count=count)


class RecoverLeasesSerializer(StrictSerializer):
    ids = fields.ListField(
        child=fields.CharField(label="id"), default=None, help_text="Only these jobs."
    )


@action(
    label="Recover now",
    past="recovered leases in",
    subject="queue",
    permission=Permission.RETRY,
    serializer=RecoverLeasesSerializer,
    form=Form(shown=()),
    icon="retry",
    at_once=True,
    admin="list",
)
def recover_leases(call: Call, ids: list[str] | None) -> Result:
    """Put running jobs whose lease has expired back in the queue."""
    if call.caller.is_hooked:
        if ids is None:
            ids = [lease.job_id for lease in call.queue.get_leases() if lease.expired]
        jobs = filter(None, ops.run(call.queue, read_jobs, ids))
        ids = [job.id for job in jobs if call.caller.may(Permission.RETRY, call.queue_name, job)]
    recovery = call.queue.recover(ids)
    moved = [*recovery.requeued, *recovery.failed]
    message = f"Recovered {wording.jobs(len(recovery.requeued))}."
    if recovery.failed:
        message += f" {wording.jobs(len(recovery.failed))} stalled too often and failed."
    return queue_result(call, message if moved else "No lease had expired.", len(moved), moved)
