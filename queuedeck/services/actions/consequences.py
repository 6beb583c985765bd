"""What a question says of other jobs in a flow, and the check that this still holds."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from queuecore.errors import Conflict
from queuecore.model.job import JobRef
from queuedeck import wording
from queuedeck.auth.access import Caller
from queuedeck.models.operations import Confirmation
from queuedeck.services.bulk import relatives
from queuedeck.services.catalogue import Call
from queuedeck.sql import atomic, storable

FORECAST_ACTIONS = ("delete", "cancel", "clean", "drain", "obliterate", "retention")
FATES = {"fails": "will fail", "runs": "will then run", "waits": "will go on waiting"}


def conclude(call: Call, action: str, **facts: Any) -> None:
    """Completes the question's set with its descendants, and notes what becomes of parents."""
    asked = call.asked
    parents, refused = _parent_effects(asked, action)
    with atomic():
        ours = Confirmation.objects.filter(pk=asked.pk, is_complete=False)
        if not ours.update(is_complete=True):
            raise Conflict("These jobs are being counted by another request.")
        growth, descendants = relatives.merge_trees(asked.chunks.all())
        asked.facts = {
            **facts,
            "chosen": asked.total,
            "descendants": visible_counts(call.caller, descendants),
            "parents": dict(Counter(parents.values())),
            "fates": storable(_fates_in_words(call, parents), 10_000),
            "refused": refused,
        }
        asked.total, asked.is_complete = asked.total + growth, True
        asked.save(update_fields=["facts", "total"])


def require_same_fates(call: Call, action: str) -> None:
    """Refuses if more parents would now run or fail than the question said."""
    if call.confirmation is None:
        return
    said = call.confirmation.facts["parents"]
    now = Counter(_parent_effects(call.confirmation, action).parents.values())
    for fate, verb in (("fails", "fail"), ("runs", "run")):
        if now[fate] > said.get(fate, 0):
            raise Conflict(
                f"Since you were asked, a flow has moved on: {wording.counted(now[fate], 'parent')}"
                f" would now {verb}. Nothing was changed."
            )


def descendants_in_words(asked: Confirmation) -> str:
    """As in "4 descendants (3 in parts and 1 in mail)", or empty."""
    counts = asked.facts["descendants"]
    return wording.descendants(counts) if counts else ""


def effects_in_words(asked: Confirmation) -> str:
    """Sentences to follow the question, each with a space before it."""
    text = asked.facts["fates"]
    if refused := asked.facts["refused"]:
        who = "It" if asked.facts["chosen"] == 1 else f"{refused:,} of them"
        text += f" {who} cannot be deleted while a job of the same tree is running."
    return str(text)


def visible_counts(caller: Caller, counts: Mapping[str, int]) -> dict[str, int]:
    """By queue. Those that the caller cannot see are counted together, under ""."""
    visible = Counter[str]()
    for queue, count in counts.items():
        visible[storable(queue, 2000) if caller.sees(queue) else ""] += count
    return dict(visible)


def _parent_effects(asked: Confirmation, action: str) -> relatives.ParentEffects:
    if action not in FORECAST_ACTIONS:
        return relatives.ParentEffects({}, 0)
    return relatives.parent_effects(
        asked.chunks.exclude(members="").only("queue", "members"), action
    )


def _fates_in_words(call: Call, parents: Mapping[JobRef, str]) -> str:
    caller, text = call.caller, ""
    for fate, words in FATES.items():
        refs = [ref for ref, its_fate in parents.items() if its_fate == fate]
        if not refs:
            continue
        # A hook may hide single jobs, so it is shown no id.
        if len(refs) == 1 and caller.sees(refs[0].queue) and not caller.is_hooked:
            who = f"The parent job {refs[0].id} in {refs[0].queue}"
        else:
            counts = visible_counts(caller, Counter(ref.queue for ref in refs))
            who = f"{wording.counted(len(refs), 'parent job')} {wording.in_queues(counts)}"
        without = " without it" if call.asked.total == 1 else " without them"
        text += f" {who} {words}{without if fate == 'runs' else ''}."
    return text
