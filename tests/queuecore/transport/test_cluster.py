"""A cluster of three primaries."""

import subprocess
from contextlib import ExitStack

import pytest

from queuecore import Connection, QueueFull, Worker, ops
from queuecore.errors import InvalidInput, RedisUnavailable, UnsupportedServer
from queuecore.ops.consume import workers
from queuecore.ops.inspect.glance import survey_queues
from queuecore.ops.inspect.outline import read_outline
from queuecore.ops.inspect.server import discover_queues, ping, server_info
from queuecore.ops.inspect.status import queue_statuses
from queuecore.ops.manage.moving import Move
from tests.queuecore.ops.helpers import complete_next, fill, finish_all, nonzero_counts
from tests.queuecore.transport.helpers import Producer, working
from tests.queuecore.transport.test_lost_replies import CHANGES, outcome, prepared
from tests.support import find_program, wait_until
from tests.support.node import DIRECTORY
from tests.support.topologies import Cluster, ask

# One for each node.
NAMES = ["{a}", "{b}", "{c}"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        assert len({cluster.owner(name) for name in NAMES}) == 3
        yield cluster


def test_a_maximum_size_and_batches_hold_on_a_cluster(connect, cluster):
    queue, sizes = connect(cluster.url).queue("{batches}"), []
    queue.set_max_size(1200)
    with pytest.raises(QueueFull):
        fill(queue, 1201)
    fill(queue, 1200)
    worker = Worker(cluster.url, prefix=queue.prefix)
    worker.handler(queue.name, batch=500)(lambda jobs: sizes.append(len(jobs)))
    worker.run(burst=True)
    assert (sizes, nonzero_counts(queue)) == ([500, 500, 200], {"completed": 1200})


def test_a_workflow_on_a_cluster(connect, cluster):
    queue = connect(cluster.url).queue("{flow}orders")
    worker = Worker(cluster.url, prefix=queue.prefix)
    worker.register(queue.name, lambda job: job.wait_for_children("parts", job.wait_for("go")))
    worker.register("{flow}parts", lambda job: job.step("double", lambda: 2 * job.data))
    job = queue.add("order")
    queue.signal(job.id, "go", [{"name": "part", "queue": "{flow}parts", "data": 4}])
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [8]
    assert len(ops.run(queue, read_outline, job.id, 5).branches) == 1


def test_a_large_result_reaches_a_parent_on_a_cluster(connect, cluster):
    connection, result = connect(cluster.url), "x" * (1 << 20)
    parents, parts = connection.queue("{big}parents"), connection.queue("{big}parts")
    flow = parents.add_flow({"name": "p", "children": [{"name": "c", "queue": parts.name}]})
    complete_next(parts, result)
    assert list(parents.children_results(flow.job.id).values()) == [result]


def test_a_survey_covers_every_node(connect, cluster):
    connection = connect(cluster.url)
    for name in NAMES:
        connection.queue(name).add("job")
    glances = ops.run(connection, survey_queues, NAMES).queues
    assert all(glances[name].stamp and glances[name].is_under_way for name in NAMES)


def test_jobs_move_from_node_to_node(connect, cluster):
    connection = connect(cluster.url)
    source, destination = map(connection.queue, NAMES[:2])
    ids = [source.add("job", number).id for number in range(3)]
    source.add_job_log(ids[0], "Kept")
    assert len(Move(source, destination, "m").run(ids).ids) == 3
    assert [job.data for job in destination.get_jobs(ascending=True)] == [0, 1, 2]
    assert nonzero_counts(source) == {}


def test_queues_on_every_node_are_found_and_counted(connect, cluster):
    connection = connect(cluster.url)
    for count, name in enumerate(NAMES, 1):
        fill(connection.queue(name), count)
    for node in cluster.nodes:
        node.client().script_flush()

    assert ops.run(connection, discover_queues) == NAMES
    statuses = ops.run(connection, queue_statuses, [*NAMES, "{none}"])
    assert {name: s.counts["waiting"] for name, s in statuses.items()} == dict(
        zip(NAMES, [1, 2, 3], strict=True)
    )
    assert ops.run(connection, server_info).clients >= 3


def test_a_node_worker_is_listed_once_though_it_connects_to_every_node(connect, cluster, prefix):
    connection, port = connect(cluster.url), str(cluster.nodes[0].port)
    script = [find_program("node"), DIRECTORY / "cluster_worker.js", "bullmq", port, prefix]
    with ExitStack() as stack:
        for name in NAMES:
            stack.enter_context(subprocess.Popen([*script, name], stdin=subprocess.PIPE))
        for queue in map(connection.queue, NAMES):
            queue.wait_for_result(queue.add("x").id, 30)
        ones = dict.fromkeys(NAMES, 1)
        wait_until(lambda: ops.run(connection, workers.survey_workers, NAMES)[0] == ones)
        clients = [client for node in cluster.nodes for client in node.client().client_list()]
        assert sum(prefix in client["name"] for client in clients) > 3


def test_every_change_gives_the_same_result_as_on_one_server(cluster, connection, prefix):
    clustered = Connection(cluster.url, prefix)
    for number, (name, change) in enumerate(CHANGES.items()):
        here, there = (prepared(one.queue(f"{{q{number}}}")) for one in (connection, clustered))
        assert change(there) == change(here), name
        assert outcome(there) == outcome(here), name


@pytest.mark.parametrize("kind", ["def", "async"])
def test_one_worker_serves_queues_on_every_node_and_is_listed(kind, cluster, prefix):
    connection = Connection(cluster.url, prefix)
    with working(cluster.url, prefix, *NAMES, kind=kind):
        for queue in map(connection.queue, NAMES):
            assert queue.wait_for_result(queue.add("job", queue.name).id, 30) == queue.name
        listing = lambda: ops.run(connection, workers.list_workers, NAMES)  # noqa: E731
        wait_until(lambda: [sorted(worker.queues) for worker in listing()] == [NAMES])


def test_a_flow_spans_the_queues_of_one_hash_tag(connect, cluster):
    connection = connect(cluster.url)
    parents, children = connection.queue("{shop}-orders"), connection.queue("{shop}-items")
    flow = parents.add_flow({"name": "order", "children": [{"name": "i", "queue": children.name}]})
    assert finish_all(parents) == []
    assert finish_all(children) == ["i"]
    assert len(parents.children_results(flow.job.id)) == 1
    assert finish_all(parents) == ["order"]
    parents.remove_job(flow.job.id)
    assert nonzero_counts(children) == {}

    with pytest.raises(InvalidInput, match="share one hash tag"):
        parents.add_flow({"name": "order", "children": [{"name": "i", "queue": "{a}"}]})
    assert nonzero_counts(parents) == {}


def test_a_queue_needs_a_hash_tag_in_its_name_or_its_prefix(connect, cluster, prefix):
    with pytest.raises(InvalidInput, match=r"Name it '\{jobs\}'"):
        connect(cluster.url).queue("jobs")
    tagged = connect(cluster.url, prefix=f"{{{prefix}}}")
    tagged.queue("jobs").add("job")
    assert ops.run(tagged, discover_queues) == ["jobs"]


def test_the_wrong_kind_of_url_is_corrected(connect, cluster, redis_url):
    with pytest.raises(UnsupportedServer, match=r"Start the URL with redis\+cluster://"):
        ops.run(connect(cluster.nodes[0].url), ping)
    with pytest.raises(UnsupportedServer, match="Start the URL with redis://"):
        ops.run(connect(redis_url.replace("redis", "redis+cluster")), ping)


def test_a_half_moved_queue_refuses_changes_and_other_queues_work(connect, cluster):
    connection = connect(cluster.url, retry_for=0)
    queue = connection.queue("{half}")
    prepared(queue)
    before = outcome(queue)
    for _ in cluster.migrate(queue.name, batch=2):
        for name in ("add", "claim", "cancel", "edit"):
            with pytest.raises(RedisUnavailable, match="being moved") as raised:
                CHANGES[name](queue)
            assert not raised.value.may_have_run
        assert connection.queue("{a}").add("job")
    assert outcome(connect(cluster.url).queue("{half}")) == before
    assert queue.get_job("2").data == {"n": 1}


def test_a_slot_moves_twice_under_load(cluster, prefix):
    queue = Connection(cluster.url, prefix).queue("{moving}")
    owners = {cluster.owner(queue.name)}
    with working(cluster.url, prefix, queue.name) as runs:
        with Producer(queue) as producer:
            for _ in range(2):
                producer.adds_more(60)
                assert len(list(cluster.migrate(queue.name, batch=5))) > 10
                owners.add(cluster.owner(queue.name))
            producer.adds_more()
        producer.check_all_completed_once()
    assert len(runs) == len(set(runs))
    assert len(owners) == 3


def test_a_primary_is_killed_under_a_producer_and_a_worker(prefix):
    with Cluster(cluster_node_timeout=1000, cluster_replica_validity_factor=0) as cluster:
        # The one node that the URL names, so the clients must have learned of the others.
        primary = cluster.nodes[0]
        name = next(name for name in NAMES if cluster.owner(name) is primary)
        # The second confirms the adds once the first has taken over, or the other way round.
        replicas = [cluster.add_replica(primary) for _ in range(2)]
        url = f"{cluster.url}?wait_replicas=1&wait_timeout=30"
        queue = Connection(url, prefix, retry_for=60).queue(name)
        with working(url, prefix, name, lease=1, max_stalls=5):
            with Producer(queue) as producer:
                producer.adds_more(60)
                primary.kill()
                producer.adds_more(60)
            assert sorted(ask(one, "ROLE")[0] for one in replicas) == ["master", "slave"]
            assert producer.refused == []
            producer.check_all_completed_once()
