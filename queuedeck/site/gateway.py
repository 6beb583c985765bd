"""Runs a WSGI application under ASGI, so that no thread ever waits for a client.

Bodies are received and sent on the event loop. A thread is taken only while the application works.
Django's own ASGI handler would start a thread, with a database connection, for every request, and
read each body before anything had looked at who sent it.
"""

import asyncio
import io
import json
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from queuecore import ops
from queuecore.errors import LimitExceeded
from queuedeck.conf import MIB
from queuedeck.site.redis_slots import RedisSlots

logger = logging.getLogger("queuedeck.site")

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

THREADS = 16  # Each holds a database connection, and at most one from each Redis pool.
IDLE_SECONDS = 60.0  # A client that sends or takes nothing for so long is dropped.
MAX_WAIT_SECONDS = 60.0  # For a large body's turn.
IN_MEMORY = 256 * 1024  # A larger body waits on disk, and then for its turn.
LARGE = 4 * MIB
SPOOLED_BODIES = 16  # The disk holds at most this many bodies of the largest size.
CHUNK_BYTES = 64 * 1024


class Refused(Exception):
    def __init__(self, status: int, code: str, detail: str) -> None:
        headers = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
        if status == 503:
            headers.append((b"retry-after", b"5"))
        self.response = Response(
            status, headers, json.dumps({"code": code, "detail": detail}).encode()
        )


class BodyWanted(BaseException):
    """Not an Exception, so that it passes the application's error handling."""


class _UnreadBody:
    def read(self, size: int = -1) -> bytes:
        raise BodyWanted

    readline = read


@dataclass
class Response:
    status: int
    headers: list[tuple[bytes, bytes]]
    content: bytes
    stream: Iterable[bytes] | None = None


class Gateway:
    """With `ask_first`, a large body is received only once the application tries to read it.

    The application is then called again, so it must change nothing before it reads.
    """

    def __init__(
        self,
        application: Callable[..., Any],
        max_bytes: int,
        ask_first: bool,
        health_paths: Collection[str],
    ) -> None:
        self._application = application
        self._max_bytes, self._ask_first = max_bytes, ask_first
        self._threads = ThreadPoolExecutor(THREADS, "web", ops.current_gate.set, (RedisSlots(),))
        self._health_paths = health_paths  # Answered even while all other threads are at work.
        self._health_threads = ThreadPoolExecutor(2, "health")
        self._medium_turns, self._large_turns = asyncio.Semaphore(2), asyncio.Semaphore(1)
        self._spooled = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        upload = _Upload(receive)
        try:
            response = await self._respond(scope, upload)
        except Refused as refusal:
            response = refusal.response
        start = {"status": response.status, "headers": response.headers}
        if response.stream is not None:
            await self._send_stream(start, response.stream, upload, send)
            return
        # A client that is still sending would lose the answer to a reset connection.
        await upload.discard(self._max_bytes)
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": response.content})

    async def _respond(self, scope: Message, upload: "_Upload") -> Response:
        environ = _environ(scope)
        upload.left = size = int(environ.get("CONTENT_LENGTH") or 0)
        if size <= IN_MEMORY:
            content = b"".join([chunk async for chunk in upload]) if size else b""
            return await self._call(environ, io.BytesIO(content))
        if self._ask_first:
            with suppress(BodyWanted):
                return await self._call(environ, _UnreadBody())
        if size > self._max_bytes:
            raise Refused(413, LimitExceeded.code, "The body is over MAX_REQUEST_BYTES.")
        async with self._on_disk(upload) as body, self._turn(size):
            return await self._call(environ, body)

    @asynccontextmanager
    async def _on_disk(self, upload: "_Upload") -> AsyncIterator[IO[bytes]]:
        received = 0
        try:
            with TemporaryFile() as file:
                async for chunk in upload:
                    received += len(chunk)
                    self._spooled += len(chunk)
                    if self._spooled > SPOOLED_BODIES * self._max_bytes:
                        raise _busy()
                    file.write(chunk)
                file.seek(0)
                yield file
        finally:
            self._spooled -= received

    @asynccontextmanager
    async def _turn(self, size: int) -> AsyncIterator[None]:
        """A body takes several times its size while it is worked on, so few are at once."""
        turns = self._large_turns if size > LARGE else self._medium_turns
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                await turns.acquire()
        except TimeoutError:
            raise _busy() from None
        try:
            yield
        finally:
            turns.release()

    def _call(self, environ: Message, body: Any) -> Awaitable[Response]:
        is_health = environ["PATH_INFO"] in self._health_paths
        threads = self._health_threads if is_health else self._threads
        own = {**environ, "wsgi.input": body}
        return asyncio.get_running_loop().run_in_executor(threads, _run, self._application, own)

    async def _send_stream(
        self, start: Message, stream: Iterable[bytes], upload: "_Upload", send: Send
    ) -> None:
        """If the stream raises, so does this, and the server breaks the download off."""
        loop, chunks = asyncio.get_running_loop(), iter(stream)
        gone = asyncio.create_task(upload.disconnected())
        try:
            await send({"type": "http.response.start", **start})
            while chunk := await loop.run_in_executor(self._threads, _next_chunk, chunks):
                if gone.done():
                    return
                async with asyncio.timeout(IDLE_SECONDS):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except TimeoutError:
            logger.warning("A download was broken off, since its client had stopped reading.")
        finally:
            gone.cancel()
            await loop.run_in_executor(self._threads, _close, stream)


class _Upload:
    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self.left = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self.left > 0:
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                message = {}
            chunk = message.get("body", b"")
            self.left -= len(chunk)
            if self.left and not message.get("more_body"):
                self.left = 0
                raise Refused(408, "incomplete_body", "The body stopped before its stated length.")
            yield chunk

    async def discard(self, limit: int) -> None:
        """Takes the rest of the body for as long as it comes briskly."""
        while 0 < self.left <= 2 * limit:
            try:
                async with asyncio.timeout(0.25):
                    message = await self._receive()
            except TimeoutError:
                return
            self.left = self.left - len(message["body"]) if message.get("more_body") else 0

    async def disconnected(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


def _busy() -> Refused:
    return Refused(503, "busy", "Too many large requests are under way. Nothing was changed.")


def _environ(scope: Message) -> Message:
    host, port = scope["server"]
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for name, value in scope["headers"]:
        if b"_" in name:
            continue  # X_Forwarded_For would pass for the X-Forwarded-For that a proxy checked.
        key = name.decode("latin-1").upper().replace("-", "_")
        key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
        text = value.decode("latin-1")
        if key in environ and key != "CONTENT_LENGTH":
            text = f"{environ[key]}{'; ' if key == 'HTTP_COOKIE' else ','}{text}"
        environ[key] = text
    return environ


def _run(application: Callable[..., Any], environ: Message) -> Response:
    response = Response(500, [], b"")

    def start_response(status: str, headers: list[tuple[str, str]], *_: Any) -> None:
        response.status = int(status[:3])
        response.headers = [(n.encode("latin-1"), v.strip().encode("latin-1")) for n, v in headers]

    body = application(environ, start_response)
    if getattr(body, "streaming", not isinstance(body, list)):
        response.stream = body
    else:
        response.content = b"".join(body)
        _close(body)
    return response


def _next_chunk(chunks: Iterator[bytes]) -> bytes:
    """Small pieces, such as a file's, are joined: each call costs a trip to a thread."""
    joined = bytearray()
    for piece in chunks:
        joined += piece
        if len(joined) >= CHUNK_BYTES:
            break
    return bytes(joined)


def _close(body: Any) -> None:
    if hasattr(body, "close"):
        body.close()
