"""A Redis job queue in BullMQ's format."""

from queuecore.async_connection import AsyncConnection
from queuecore.async_queue import AsyncQueue
from queuecore.connection import Connection
from queuecore.errors import (
    Conflict,
    InvalidInput,
    JobFailed,
    JobNotFound,
    LimitExceeded,
    LoginRefused,
    NotFound,
    NotReplicated,
    PartlyAdded,
    QueueError,
    QueueFull,
    QueueNotFound,
    RedisFull,
    RedisRefused,
    RedisUnavailable,
    SchedulerNotFound,
    UnreadableJob,
    UnsupportedQueue,
    UnsupportedServer,
    WaitTimeout,
    WrongState,
)
from queuecore.model.groups import Group, GroupLimitChanges, GroupLimits
from queuecore.model.inputs import DraftOptions, FlowJob, NewJob, SchedulerChanges, SchedulerOptions
from queuecore.model.job import Job, JobRef
from queuecore.model.jsontext import RawJson
from queuecore.model.keys import Limits
from queuecore.model.middleware import OutgoingJob
from queuecore.model.options import (
    Backoff,
    Deduplication,
    JobOptions,
    KeepJobs,
    OnFailure,
    PriorityName,
    TemplateOptions,
)
from queuecore.model.queue_settings import Band, RateLimit, Retention
from queuecore.model.states import FinishedState, JobAction, State, StateFilter
from queuecore.model.times import Duration, Instant
from queuecore.model.workflow import Signal, Step, WaitingFor
from queuecore.ops.consume.job_logs import Logs
from queuecore.ops.consume.leases import Lease, Recovery
from queuecore.ops.consume.workers import (
    HandlerInfo,
    QueueLoad,
    WorkerCommand,
    WorkerInfo,
    WorkerNotFound,
)
from queuecore.ops.inspect.events import Event
from queuecore.ops.inspect.flows import Children, FlowNode
from queuecore.ops.inspect.forecast import Forecast
from queuecore.ops.inspect.listing import Page
from queuecore.ops.inspect.status import QueueStatus
from queuecore.ops.manage.cleaning import Selection
from queuecore.ops.manage.jobs import Changes
from queuecore.ops.produce.drafts import Draft
from queuecore.ops.schedulers.records import Scheduler
from queuecore.queue import Queue
from queuecore.worker import (
    BatchOptions,
    ChildFailed,
    DoNotRetry,
    HandlerOptions,
    InvalidStep,
    JobStopped,
    JobSuspended,
    RateLimited,
    RetryLater,
    RunningJob,
    SignalTimeout,
    StepFailed,
    Worker,
)

__all__ = [
    "ChildFailed",
    "InvalidStep",
    "SignalTimeout",
    "StepFailed",
    "JobSuspended",
    "Signal",
    "Step",
    "WaitingFor",
    "AsyncConnection",
    "AsyncQueue",
    "Backoff",
    "Band",
    "BatchOptions",
    "Changes",
    "Children",
    "Conflict",
    "Connection",
    "Deduplication",
    "DoNotRetry",
    "Draft",
    "DraftOptions",
    "Duration",
    "Event",
    "FinishedState",
    "FlowJob",
    "FlowNode",
    "Forecast",
    "HandlerInfo",
    "HandlerOptions",
    "Instant",
    "Group",
    "GroupLimitChanges",
    "GroupLimits",
    "InvalidInput",
    "Job",
    "JobAction",
    "JobFailed",
    "JobNotFound",
    "JobOptions",
    "JobRef",
    "JobStopped",
    "KeepJobs",
    "Lease",
    "LimitExceeded",
    "Limits",
    "LoginRefused",
    "Logs",
    "NewJob",
    "NotFound",
    "NotReplicated",
    "OnFailure",
    "OutgoingJob",
    "Page",
    "PartlyAdded",
    "PriorityName",
    "Queue",
    "QueueError",
    "QueueLoad",
    "QueueFull",
    "QueueNotFound",
    "QueueStatus",
    "RateLimit",
    "RateLimited",
    "RawJson",
    "Recovery",
    "RedisFull",
    "RedisRefused",
    "RedisUnavailable",
    "Retention",
    "RetryLater",
    "RunningJob",
    "Scheduler",
    "SchedulerChanges",
    "SchedulerNotFound",
    "SchedulerOptions",
    "Selection",
    "State",
    "StateFilter",
    "TemplateOptions",
    "UnreadableJob",
    "UnsupportedQueue",
    "UnsupportedServer",
    "WaitTimeout",
    "Worker",
    "WorkerCommand",
    "WorkerInfo",
    "WorkerNotFound",
    "WrongState",
]
