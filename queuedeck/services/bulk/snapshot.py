"""The first phase of an operation: writing down which jobs it will change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from queuecore import ops
from queuecore.errors import RedisUnavailable
from queuecore.model.integers import MAX_SAFE
from queuecore.model.jsontext import dump_ascii
from queuecore.model.states import FINISHED
from queuecore.model.times import instant_ms
from queuecore.ops.inspect.search import Query
from queuecore.ops.inspect.search.prefilter import Prefilter
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue, split_name
from queuedeck.models.operations import Operation, OperationChunk
from queuedeck.services.bulk.relatives import merge_trees, note_relatives, takes_descendants
from queuedeck.services.queries.matching import Filter, Scan
from queuedeck.services.queries.search import STEP_SECONDS, progress_of
from queuedeck.services.queries.selection import states_for

CHUNK_IDS = 1000


def match_some(caller: Caller, operation: Operation) -> list[OperationChunk]:
    """Scans on for a moment and updates `operation`. It must be saved with the chunks, or not."""
    states = states_for(operation.action, operation.state)
    wanted = Filter(operation.q, operation.queue or None, states, operation.zone, operation.queues)
    scan = Scan(caller, wanted, operation.cursor, frozen=True, as_of_ms=instant_ms(operation.as_of))
    # Going on without some of its queues would pass for a finished job.
    for alias in scan.problems.keys() & {split_name(queue)[0] for queue in operation.queues}:
        raise RedisUnavailable(scan.problems[alias])
    if scan.discovering:
        raise RedisUnavailable("Waiting for the scan for queues to finish.")

    ids: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    latest: dict[tuple[str, str], int] = defaultdict(int)
    for hits in scan.run(STEP_SECONDS):
        section = hits.queue, hits.state
        ids[section].update(dict.fromkeys(hits.ids))
        latest[section] = max(latest[section], hits.latest_ms)
    chunks: list[OperationChunk] = []
    for section, found in ids.items():
        # Finished jobs are listed newest first, and should run again oldest first.
        chunks += _chunks(operation, *section, list(found), latest[section], section[1] in FINISHED)
    operation.cursor, operation.scan_percent = scan.cursor or "", progress_of(scan).percent
    if not operation.cursor:
        operation.phase = Operation.Phase.CHANGING
    return chunks


def chunks_of_ticked(operation: Operation, ticked: dict[str, list[str]]) -> list[OperationChunk]:
    """For jobs that were picked one by one, by queue. There is nothing to match."""
    operation.phase = Operation.Phase.CHANGING
    chunks: list[OperationChunk] = []
    for name, ids in ticked.items():
        queue = get_queue(name)
        latest = 0
        for first in range(0, len(ids), CHUNK_IDS):
            read_times = Prefilter(Query(), as_of_ms=MAX_SAFE)
            latest = max(
                latest, ops.run(queue, read_times, ids[first : first + CHUNK_IDS]).latest_ms
            )
        chunks += _chunks(operation, name, operation.state, ids, latest, False)
    return chunks


def _chunks(
    operation: Operation, queue: str, state: str, ids: Sequence[str], latest_ms: int, reverse: bool
) -> Iterator[OperationChunk]:
    direction = -1 if reverse else 1
    for first in range(0, len(ids), CHUNK_IDS):
        part = ids[first : first + CHUNK_IDS]
        operation.total += len(part)
        chunk = OperationChunk(
            position=direction * operation.total,
            queue=queue,
            state=state,
            ids=dump_ascii(part[::direction]),
            latest_ms=latest_ms,
        )
        if takes_descendants(operation.action, state):
            note_relatives(chunk, operation.action)
        yield chunk


def store_chunks(operation: Operation, chunks: list[OperationChunk]) -> None:
    """In the transaction that saves `operation`. After the last chunks, its total is final."""
    for chunk in chunks:
        chunk.operation = operation
    OperationChunk.objects.bulk_create(chunks)
    if operation.phase == Operation.Phase.CHANGING:
        operation.total += merge_trees(operation.chunks.all())[0]
        operation.save(update_fields=["total"])
