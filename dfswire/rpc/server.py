"""The serving side, common to all daemons: the token, typed requests, errors, start and stop."""

import asyncio
import hmac
import logging
import re
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from dfswire.cluster import presence
from dfswire.cluster.home import ClusterHome
from dfswire.cluster.machine import MACHINE_FILE
from dfswire.errors import BadRequest, Busy, DfsError, Incompatible, Unauthorized, Unreachable
from dfswire.limits import MAX_MESSAGE_BYTES
from dfswire.messages import Request
from dfswire.rpc import (
    DESTINATION_HEADER,
    PROTOCOL_HEADER,
    PROTOCOL_VERSION,
    REQUEST_ID_HEADER,
    Refusal,
    tls,
)
from dfswire.text import MIB, format_size, printable

log = logging.getLogger(__name__)

Decoded = TypeVar("Decoded")
Answer = Callable[[Any, str], Awaitable[object]]
"""Takes a request and its id, and gives the reply."""


def make_app(
    home: ClusterHome, daemon: str, request_types: Iterable[type[Request[Any]]], answer: Answer
) -> web.Application:
    """An application that answers `request_types`. Routes added to it need the token too."""
    types_by_name = {kind.__name__: kind for kind in request_types}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _admit(request, home.token, daemon)
            return await handler(request)
        except DfsError as error:
            return _refuse(error)
        except web.HTTPException as error:
            return _refuse(BadRequest(f"{daemon} has no such endpoint ({error.reason})"))
        except ConnectionError:
            return _refuse(Unreachable("the connection broke"))
        except Exception as error:
            log.exception("failed to answer %s", printable(request.path))
            return _refuse(DfsError(f"{daemon} failed with {error!r}; see its log"), status=500)

    async def rpc(http: web.Request) -> web.Response:
        kind = types_by_name.get(http.match_info["name"])
        if kind is None:
            raise BadRequest(f"{daemon} knows no request called {http.match_info['name']!r}")
        request = decode(await _read_message(http, home.timers.stall_s), kind)
        return reply_with(await answer(request, _request_id(http)))

    app = web.Application(middlewares=[guard], client_max_size=MAX_MESSAGE_BYTES + 1)
    app.router.add_post("/rpc/{name}", rpc)
    return app


def check_message_size(size: int | None) -> None:
    if size is None or size > MAX_MESSAGE_BYTES:
        limit = format_size(MAX_MESSAGE_BYTES)
        raise BadRequest(f"a message must state its length, and may be at most {limit}")


def decode(body: bytes, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(f"malformed {kind.__name__}: {error}") from None


def reply_with(reply: object) -> web.Response:
    return web.Response(body=msgspec.msgpack.encode(reply), content_type="application/msgpack")


def bind(home: ClusterHome, daemon: str, preferred_port: int = 0) -> socket.socket:
    """Where `machine.toml` says. With none, on that loopback port, or on any if it is taken."""
    if home.machine:
        address = home.machine.listen or home.machine.advertised_host(), home.port_of(daemon)
        try:
            return socket.create_server(address)
        except OSError as error:
            raise Busy(
                "cannot listen on {}:{} ({}); ".format(*address, str(error.strerror).split(" (")[0])
                + "change `listen`, `port` or `node_port`",
                str(home.folder / MACHINE_FILE),
            ) from None
    try:
        return socket.create_server(("127.0.0.1", preferred_port))
    except (OSError, OverflowError):
        return socket.create_server(("127.0.0.1", 0))


@asynccontextmanager
async def listening(
    app: web.Application, home: ClusterHome, daemon: str, listener: socket.socket | None = None
) -> AsyncIterator[str]:
    """Serve `app`, by default where `bind` says, and give its URL."""
    logging.getLogger("aiohttp.server").addFilter(_quote_no_request)
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=0.1, read_bufsize=MIB, auto_decompress=False
    )
    await runner.setup()
    listener = listener or bind(home, daemon)
    origin = f"https://{home.machine.advertised_host()}" if home.machine else "http://127.0.0.1"
    url = f"{origin}:{listener.getsockname()[1]}"
    context = tls.serving_context(home.folder) if home.machine else None
    try:
        await web.SockSite(runner, listener, backlog=1024, ssl_context=context).start()
        with presence.announce(home.folder_of(daemon), url):
            log.info("%s listens on %s", daemon, url)
            yield url
    finally:
        await runner.cleanup()


async def run_until_stopped(*duties: Awaitable[None]) -> None:
    """Run a daemon's endless duties until SIGTERM or SIGINT. If one fails, the daemon ends."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    running: list[asyncio.Future[Any]] = [asyncio.ensure_future(duty) for duty in duties]
    running.append(asyncio.create_task(stop.wait()))
    ended, unfinished = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    for duty in unfinished:
        duty.cancel()
    for duty in ended:
        duty.result()


def _admit(http: web.Request, token: str, daemon: str) -> None:
    offered = http.headers.get("Authorization", "").encode(errors="replace")
    if not hmac.compare_digest(offered, f"Bearer {token}".encode()):
        raise Unauthorized(
            "the cluster's token is missing or wrong; it is in the file `token` in DFS_HOME"
        )
    version = http.headers.get(PROTOCOL_HEADER, PROTOCOL_VERSION)
    if version != PROTOCOL_VERSION:
        raise Incompatible(
            f"{daemon} speaks protocol {PROTOCOL_VERSION}, not {version!r}; install the same "
            "minidfs on every machine, and run `dfs cluster down` and `dfs cluster up`"
        )
    destination = http.headers.get(DESTINATION_HEADER, daemon)
    if destination != daemon:
        raise Unreachable(f"{destination!r} has moved; {daemon} listens at its old address")


async def _read_message(http: web.Request, timeout_s: float) -> bytes:
    check_message_size(http.content_length)
    if http.content.is_eof():  # It came with its headers, as most do, and needs no timer.
        return await http.read()
    try:
        async with asyncio.timeout(timeout_s):
            return await http.read()
    except TimeoutError:
        # Worth a retry, since the sender, or this daemon, may only have been paused.
        raise Unreachable("the message is shorter than its stated length") from None


def _request_id(http: web.Request) -> str:
    request_id = http.headers.get(REQUEST_ID_HEADER, "")
    if not re.fullmatch(r"[!-~]{0,100}", request_id):
        raise BadRequest("a request id is at most 100 printable ASCII characters")
    return request_id


def _quote_no_request(record: logging.LogRecord) -> bool:
    """aiohttp logs the line that it could not parse, which may be the one with the token."""
    if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
        record.msg, record.args, record.exc_info = "refused a request that is not HTTP", (), None
    return True


def _refuse(error: DfsError, status: int | None = None) -> web.Response:
    refusal = Refusal(type(error).__name__, str(error.strerror), error.filename)
    return web.Response(
        status=status or error.http_status,
        body=msgspec.json.encode(refusal),
        content_type="application/json",
    )
