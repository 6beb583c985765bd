"""A process that forks other processes on demand, and kills each when its asker lets go.

A process with threads cannot fork safely: a lock that another thread holds stays locked in the
child. So the worker starts this server before any thread. Each child has two sockets. It talks
on the channel. The server holds the other, writes the child's exit code to it, and kills the
child when the worker's end closes, as it also does when the worker dies.
"""

import multiprocessing
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakSet

from queuecore.worker.signals import ignore_stop_signals

_order_sockets: WeakSet[socket.socket] = WeakSet()  # The workers' ends.


class ForkServer:
    def __init__(self, main: Callable[[Connection], None]) -> None:
        self._main = main
        self._fork = multiprocessing.get_context("fork").Process
        self._orders, theirs = socket.socketpair()
        _order_sockets.add(self._orders)
        self._process = self._fork(target=self._serve, args=(theirs,))
        self._process.start()
        theirs.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def close(self) -> None:
        with suppress(OSError):
            self._orders.shutdown(socket.SHUT_RDWR)
        self._orders.close()
        self._process.join()

    @contextmanager
    def child(self) -> Iterator[tuple[Connection, Connection]]:
        """Yields the channel to a new child, and the socket that will tell its exit code."""
        (channel, far_channel), (status, far_status) = Pipe(), Pipe()
        with channel, status:
            with far_channel, far_status:
                descriptors = [far_channel.fileno(), far_status.fileno()]
                socket.send_fds(self._orders, [b"."], descriptors)
            yield channel, status

    def _serve(self, orders: socket.socket) -> None:
        os.setpgid(0, 0)  # It must outlive a kill of the worker's group, to end its own children.
        ignore_stop_signals()
        children: dict[Connection, BaseProcess] = {}
        try:
            while True:
                awaited: list[Any] = [orders, *children, *(c.sentinel for c in children.values())]
                ready = wait(awaited, 1 if children else None)
                for status, child in list(children.items()):
                    if status in ready or child.sentinel in ready or child.exitcode is not None:
                        _end(children.pop(status), status)
                if orders in ready:
                    _, descriptors, _, _ = socket.recv_fds(orders, 1, 2)
                    if not descriptors:
                        return
                    channel, status = map(_connection, descriptors)
                    child = self._fork(
                        target=self._run, args=(channel, [orders, status, *children])
                    )
                    child.start()
                    children[status] = child
                    channel.close()
        finally:
            for status, child in children.items():
                _end(child, status)

    def _run(self, channel: Connection, inherited: list[Any]) -> None:
        os.setpgid(0, 0)  # So that what the handler starts is killed with it.
        ignore_stop_signals()
        for descriptor in inherited:
            descriptor.close()
        self._main(channel)


def kill_group(pid: int) -> None:
    """A child, with the programs that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _connection(descriptor: int) -> Connection:
    os.set_inheritable(descriptor, False)  # Not for the programs that a handler runs.
    return Connection(descriptor)


def _end(child: BaseProcess, status: Connection) -> None:
    assert child.pid is not None
    kill_group(child.pid)
    child.kill()  # In case it has yet to make its group.
    child.join()
    with status, suppress(OSError):
        status.send_bytes(b"%d" % (child.exitcode or 0))
    child.close()


def _close_order_sockets() -> None:
    """A copy in a process that a handler forked would hide the worker's death from the server."""
    for orders in _order_sockets:
        orders.close()


os.register_at_fork(after_in_child=_close_order_sockets)
