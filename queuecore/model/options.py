"""Job options. Each is declared once, as a key of `JobOptions`, and every interface reads that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    Never,
    Required,
    TypedDict,
    TypeVar,
    get_type_hints,
)

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole
from queuecore.model.names import GroupName
from queuecore.model.parsing import parse_integer
from queuecore.model.times import (
    Duration,
    Instant,
)

MAX_PRIORITY = 2_097_151
PRIORITIES = {"highest": 10, "high": 20, "medium": 30, "normal": 40, "low": 50, "lowest": 60}
FAILURE_FLAGS = {
    "fail_parent": "fpof",
    "continue_parent": "cpof",
    "ignore": "idof",
    "remove_dependency": "rdof",
}

PriorityName = Literal["highest", "high", "medium", "normal", "low", "lowest"]
OnFailure = Literal["fail_parent", "continue_parent", "ignore", "remove_dependency"]
# Decides how a value is checked and stored here, and which field takes it in the console.
Kind = Literal[
    "backoff",
    "count",
    "deduplication",
    "duration",
    "flag",
    "group",
    "headers",
    "instant",
    "job_id",
    "on_failure",
    "opts",
    "priority",
    "retention",
    "text",
]
BackoffFunction = TypeVar("BackoffFunction")


@dataclass(frozen=True)
class Option:
    kind: Kind
    key: str  # In the job's stored `opts`. Empty if it has no single key.
    help: str
    label: str = ""  # In a form, if its name will not do.
    long_name: str = ""  # In BullMQ's clients, if that is not its key.
    minimum: int = 0  # In the console. Python also takes 0, for none.


class Backoff(TypedDict, total=False):
    """The wait before a retry. `jitter`, from 0 to 1, shortens it by up to that share.

    An exponential one stops growing at `max`: by default an hour, or 16 times a longer `delay`.
    """

    type: Literal["fixed", "exponential"]
    delay: Required[Duration]
    jitter: float | None
    max: Duration | None


class KeepJobs(TypedDict, total=False):
    """How many of the queue's newest finished jobs to keep, and for how long."""

    count: int | None
    age: Duration | None
    limit: int | None


class Deduplication(TypedDict, total=False):
    """An id that keeps further jobs from being added, and what happens to those instead."""

    id: Required[str]
    ttl: Duration | None
    extend: bool
    replace: bool
    keep_last_if_active: bool
    reschedule: bool


class SingleJobOptions(TypedDict, total=False):
    """Options that make sense for one job alone, so a schedule refuses them."""

    job_id: Annotated[
        str | None,
        Option("job_id", "jobId", "Your own id. If a job has it already, nothing is added."),
    ]
    deduplication: Annotated[
        str | Deduplication | None,
        Option(
            "deduplication",
            "de",
            "An id. While a job with it is unfinished, nothing is added.",
            long_name="deduplication",
        ),
    ]
    delay: Annotated[
        Duration | None, Option("duration", "delay", "How long to wait before it is ready.")
    ]
    run_at: Annotated[Instant | None, Option("instant", "runAt", "Or when it is ready.")]


class PriorityOptions(TypedDict, total=False):
    priority: Annotated[
        int | PriorityName | None,
        Option("priority", "priority", "1 is the most urgent. Or a name from highest to lowest."),
    ]
    band: Annotated[str | None, Option("text", "band", "One of the queue's priority bands.")]


class AttemptOptions(TypedDict, Generic[BackoffFunction], total=False):
    """Options that handlers and tasks take too. For those, the backoff can be a function."""

    attempts: Annotated[
        int | None, Option("count", "attempts", "How often to try it in all.", minimum=1)
    ]
    timeout: Annotated[
        Duration | None, Option("duration", "timeout", "How long an attempt may run.", minimum=1)
    ]
    backoff: Annotated[
        Duration | Backoff | BackoffFunction | None,
        Option("backoff", "backoff", "The wait before a further attempt."),
    ]


class RecordOptions(TypedDict, total=False):
    """Options that tasks take too."""

    expires: Annotated[
        Duration | None,
        Option(
            "duration",
            "expires",
            "Cancel it if it has not started so long after it is due.",
            minimum=1,
        ),
    ]
    result_ttl: Annotated[
        Duration | None,
        Option("duration", "resultTtl", "Delete it so long after it completes.", "Result TTL"),
    ]
    keep_logs: Annotated[
        int | None, Option("count", "kl", "How many log lines to keep.", long_name="keepLogs")
    ]
    headers: Annotated[
        Mapping[str, Any] | None,
        Option("headers", "headers", "Context that travels beside the data, such as a tenant."),
    ]


_KEEP = "true removes the job. A count, or an object of count and age_ms, says which to keep."


class TemplateOptions(PriorityOptions, AttemptOptions[Never], RecordOptions, total=False):
    """The options that a schedule can give to each of its runs."""

    group: Annotated[
        GroupName | None,
        Option("group", "group", "Such as a tenant. Groups take turns, and can have limits."),
    ]
    stack_trace_limit: Annotated[
        int | None, Option("count", "stackTraceLimit", "How many traces to keep.")
    ]
    remove_on_complete: Annotated[
        bool | int | KeepJobs | None, Option("retention", "removeOnComplete", _KEEP)
    ]
    remove_on_fail: Annotated[
        bool | int | KeepJobs | None, Option("retention", "removeOnFail", _KEEP)
    ]
    size_limit: Annotated[
        int | None, Option("count", "sizeLimit", "Refuse the job if its data has more bytes.")
    ]
    lifo: Annotated[
        bool | None, Option("flag", "lifo", "Put it at the front of the queue.", "To the front")
    ]
    on_failure: Annotated[
        OnFailure | None, Option("on_failure", "", "What a child's failure means for its parent.")
    ]
    opts: Annotated[
        Mapping[str, Any] | None,
        Option("opts", "", "Any further options, in BullMQ's spelling.", "More options"),
    ]


class JobOptions(SingleJobOptions, TemplateOptions, total=False):
    """The options of a new job. A duration is a number of seconds, or a timedelta."""


def options_in(group: Any) -> dict[str, Option]:
    """The declarations in one of the classes above, by Python's name for each."""
    hints = get_type_hints(group, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


OPTIONS = options_in(JobOptions)
OPTION_NAMES = tuple(OPTIONS)


def check_priority(priority: object, what: str = "priority") -> int:
    if not isinstance(priority, str):
        return whole(priority, what, 0, MAX_PRIORITY)
    if (name := priority.strip().lower()) not in PRIORITIES:
        raise InvalidInput(
            f"{what} must be a number or one of {', '.join(PRIORITIES)}, not {priority!r:.40}."
        )
    return PRIORITIES[name]


def parse_priority(text: str) -> int | str:
    """A typed number, or a name in lower case. The name is kept, since it sets more than that."""
    if any(map(str.isdigit, text)):
        return check_priority(parse_integer(text))
    check_priority(text)
    return text.strip().lower()
