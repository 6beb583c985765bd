"""A Redis job queue in BullMQ's format."""

from queuecore.connection import AsyncConnection, Connection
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
from queuecore.model.job import Job
from queuecore.model.jsontext import RawJson
from queuecore.model.keys import Limits
from queuecore.queue import AsyncQueue, Queue
from queuecore.worker import DoNotRetry, JobStopped, RateLimited, RetryLater, RunningJob, Worker

__all__ = [
    "AsyncConnection",
    "AsyncQueue",
    "Conflict",
    "Connection",
    "DoNotRetry",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobNotFound",
    "JobStopped",
    "LimitExceeded",
    "LoginRefused",
    "Limits",
    "NotFound",
    "NotReplicated",
    "PartlyAdded",
    "Queue",
    "QueueError",
    "QueueNotFound",
    "RateLimited",
    "RawJson",
    "RedisFull",
    "RedisRefused",
    "RedisUnavailable",
    "RetryLater",
    "RunningJob",
    "SchedulerNotFound",
    "UnreadableJob",
    "UnsupportedQueue",
    "UnsupportedServer",
    "WaitTimeout",
    "Worker",
    "WrongState",
]
