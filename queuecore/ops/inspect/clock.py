"""Redis's clock, which decides what is due whatever this machine's says."""

from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Steps, command


def now_ms(queue: QueueRef) -> Steps[int]:
    return parse_time((yield from command(queue, "TIME")))


def parse_time(reply: list[str]) -> int:
    seconds, micros = reply
    return int(seconds) * 1000 + int(micros) // 1000
