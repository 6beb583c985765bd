"""A backend for Django's tasks framework."""

from queuecore.worker import current_job
from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.calls import BaseCall, Call, aenqueue_many, call, cancel, enqueue_many
from queuedeck.tasks.flows import Flow, FlowOptions, chain, fan_out
from queuedeck.tasks.options import CallOptions, TaskOptions, job_options
from queuedeck.tasks.signalling import signal
from queuedeck.tasks.signatures import InvalidCall

__all__ = [
    "BaseCall",
    "Call",
    "CallOptions",
    "Flow",
    "FlowOptions",
    "InvalidCall",
    "RedisBackend",
    "TaskOptions",
    "aenqueue_many",
    "call",
    "cancel",
    "chain",
    "current_job",
    "enqueue_many",
    "fan_out",
    "job_options",
    "signal",
]
