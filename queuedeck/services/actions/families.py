"""The descendants that an action on one job takes along: in its question, checks and report."""

from collections.abc import Mapping, Sequence

from queuecore import Job, ops
from queuecore.errors import Conflict
from queuecore.model.job import JobRef
from queuecore.model.states import ACTIONS, FINISHED, STATES
from queuecore.ops.inspect.families import by_queue, descendants
from queuecore.ops.manage.cleaning import Selection
from queuedeck import wording
from queuedeck.connections import sibling_name
from queuedeck.services import audit
from queuedeck.services.actions.confirming import hold
from queuedeck.services.actions.consequences import (
    conclude,
    descendants_in_words,
    require_same_fates,
)
from queuedeck.services.bulk.relatives import outgrown, require_descendants, takes_descendants
from queuedeck.services.catalogue import Call, Result, get_action


def with_descendants(call: Call, message: str) -> Result:
    """Counts the descendants that went with the job, and records them in their queues' logs."""
    if not (along := call.along):
        return Result(message, count=1)
    ids = {sibling_name(call.queue_name, own): found for own, found in by_queue(along).items()}
    for name, found in ids.items():
        if name != call.queue_name:
            done = get_action(call.entry.action).past.capitalize()
            detail = f"{done} {wording.jobs(len(found))} with their ancestor in another queue."
            audit.record_part(call.entry, name, detail, found)
    counts, total = {name: len(found) for name, found in ids.items()}, 1 + len(along)

    def report(name_queues: bool) -> str:
        below = wording.descendants(counts, name_queues)
        return f"{message.removesuffix('.')}, with its {below}: {wording.jobs(total)} in all."

    own = ids.get(call.queue_name, ())
    return Result(report(True), count=total, job_ids=own, detail=report(False))


def take_descendants(call: Call, arguments: object) -> None:
    """Finds those that the action is about to take along, if the caller may do that to them."""
    verb = get_action(call.entry.action).permission.value
    if takes_descendants(verb, call.job.state if call.job.state in STATES else ""):
        require_descendants(call.caller, call.queue_name, call.target, verb)
        call.along = ops.run(call.queue, descendants, call.target, verb)


def as_many(refs: Sequence[JobRef], counts: Mapping[str, int]) -> list[JobRef]:
    """Some may have ended meanwhile. The queue says how many it did change."""
    ids = by_queue(refs)
    return [JobRef(own, job_id) for own, count in counts.items() for job_id in ids[own][:count]]


def _standing(job: Job) -> str:
    """What a question took the job to be. Waiting, delayed and prioritized are alike to it."""
    stage = job.state if job.state in (*FINISHED, "active") else "pending"
    return f"{stage} {job.fields.get('timestamp')}"


def subject_of_question(call: Call, action: str) -> str:
    """As in "1 job, 7, in mail", with its descendants."""
    if not call.asked.is_complete:
        require_descendants(call.caller, call.queue_name, call.target, action)
        hold(call, Selection({call.target}), action)
        conclude(call, action, standing=_standing(call.job))
    where = f"{'from' if action == 'delete' else 'in'} {call.queue_name}"
    if below := descendants_in_words(call.asked):
        return f"{wording.jobs(call.asked.total)}: job {call.target} {where}, and its {below}"
    return f"1 job, {call.target}, {where}"


def require_as_asked(call: Call, action: str) -> None:
    if (asked := call.confirmation) is None:
        return
    if _standing(call.job) != asked.facts["standing"] and call.job.state in ACTIONS[action]:
        raise Conflict(
            f"Job {call.target} has changed since you were asked, and is {call.job.state} now. "
            "Nothing was changed."
        )
    along = [JobRef(sibling_name(call.queue_name, own), id) for own, id in call.along]
    if any(outgrown(chunk, {call.target: along}) for chunk in asked.chunks.all()):
        raise Conflict(f"Job {call.target} has more descendants now. Nothing was changed.")
    require_same_fates(call, action)
