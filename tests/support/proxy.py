"""A proxy on loopback that stands between clients and a test's Redis, and misbehaves on demand."""

import socket
import threading
from contextlib import suppress

import hiredis

_HOUSEKEEPING = {b"HELLO", b"AUTH", b"SELECT", b"SCRIPT", b"MULTI", b"EXEC"}


def each_once():
    """A rule for `drop_reply`: every request loses its reply, and its resend gets through."""
    unanswered = set()

    def rule(command):
        if command[0] in _HOUSEKEEPING:
            return False
        unanswered.symmetric_difference_update({tuple(command)})
        return tuple(command) in unanswered

    return rule


class Proxy:
    """
    with Proxy(server.port) as proxy:
        proxy.drop_reply = lambda command: command[0] == b"EVALSHA"

    `drop_reply` sees each command as a list of bytes. If it says so, Redis runs the command and
    answers, and the connection is then cut in place of the answer. `dropped` counts those.
    `rewrite` may change the bytes of replies.
    """

    def __init__(self, target_port):
        self.target_port = target_port
        self.drop_reply = lambda command: False
        self.rewrite = lambda chunk: chunk
        self.dropped = 0
        self._pipes = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection, and count them."""
        pipes = list(self._pipes)
        for pipe in pipes:
            pipe.cut()
        return len(pipes)

    def silence(self):
        """Swallow all that the open connections send from now on, as a firewall may."""
        for pipe in list(self._pipes):
            pipe.is_silenced = True

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        target = ("127.0.0.1", self.target_port)
        with client, suppress(OSError), socket.create_connection(target) as server:
            pipe = _Pipe(self, client, server)
            self._pipes.add(pipe)
            pipe.run()
            self._pipes.discard(pipe)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class _Pipe:
    def __init__(self, proxy, client, server):
        self.proxy, self.client, self.server = proxy, client, server
        self.is_silenced = self._is_doomed = False
        self._asked = self._answered = 0
        self._requests, self._replies = hiredis.Reader(), hiredis.Reader()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self):
        back = threading.Thread(target=self._pump, args=[self.server, self._reply], daemon=True)
        back.start()
        self._pump(self.client, self._request)
        back.join()

    def cut(self):
        _shut(self.client)
        _shut(self.server)

    def _pump(self, source, forward):
        with suppress(OSError):
            while chunk := source.recv(1 << 18):
                forward(chunk)
        self.cut()

    def _request(self, chunk):
        if self.is_silenced:
            return
        self._requests.feed(chunk)
        while (command := self._requests.gets()) is not False:
            self._asked += 1
            self._is_doomed |= bool(self.proxy.drop_reply(command))
        self.server.sendall(chunk)

    def _reply(self, chunk):
        self._replies.feed(chunk)
        while self._replies.gets() is not False:
            self._answered += 1
        if not self._is_doomed:
            self.client.sendall(self.proxy.rewrite(chunk))
        elif self._answered >= self._asked:
            self.proxy.dropped += 1
            self.cut()
