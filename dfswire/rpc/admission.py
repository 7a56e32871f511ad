"""What every daemon does, whichever server it runs: listen, check the caller, refuse, and stop."""

import asyncio
import logging
import resource
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from dfswire.cluster.home import ClusterHome
from dfswire.cluster.presence import staying_found
from dfswire.cluster.settings import MACHINE_FILE
from dfswire.errors import BadRequest, Busy, DfsError, Incompatible, Unreachable
from dfswire.limits import MAX_MESSAGE_BYTES
from dfswire.messages import Refusal, Request
from dfswire.rpc import DESTINATION_HEADER, PROTOCOL_HEADER, PROTOCOL_VERSION
from dfswire.text import format_size

log = logging.getLogger(__name__)

BACKLOG = 1024
OPEN_FILES_WANTED = 80_000, 10_000
"""Enough for every connection that a chunkserver takes, or else what every macOS allows."""
EARLY_SHARE = 0.01
"""A timer may go off early by this share of its period, and must not then go off again at once."""

Decoded = TypeVar("Decoded")


def bind(home: ClusterHome, daemon: str, preferred_port: int = 0) -> socket.socket:
    """Where `machine.toml` says. With none, on that loopback port, or on any if it is taken."""
    if home.machine:
        address = home.machine.listen or home.host(), home.port_of(daemon)
        try:
            return socket.create_server(address, backlog=BACKLOG)
        except OSError as error:
            raise Busy(
                "cannot listen on {}:{} ({}); ".format(*address, str(error.strerror).split(" (")[0])
                + "change `listen`, `namenode_port` or `node_port`",
                str(home.folder / MACHINE_FILE),
            ) from None
    try:
        return socket.create_server(("127.0.0.1", preferred_port), backlog=BACKLOG)
    except (OSError, OverflowError):
        return socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)


def allow_open_files() -> int:
    """Returns how many the process may have. It starts with 1,024 on Linux, and 256 on macOS."""
    for wanted in OPEN_FILES_WANTED:
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(wanted, most)), most))
            break
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def hang_up(connection: socket.socket) -> None:
    """End it beneath any TLS. Whoever is reading it or writing to it finds that, and closes it."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


@contextmanager
def announcing(home: ClusterHome, daemon: str, listener: socket.socket) -> Iterator[str]:
    """Let callers find the daemon, and give its URL."""
    url = f"{'https' if home.machine else 'http'}://{home.host()}:{listener.getsockname()[1]}"
    with staying_found(home, daemon, url):
        log.info("%s listens on %s", daemon, url)
        yield url


async def run_until_stopped(*duties: Awaitable[None]) -> None:
    """Run a daemon's endless duties until SIGTERM or SIGINT. If one fails, the daemon ends."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    running: list[asyncio.Future[Any]] = [asyncio.ensure_future(duty) for duty in duties]
    running.append(asyncio.create_task(stop.wait()))
    try:
        ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for duty in running:
            duty.cancel()
    for duty in ended:
        duty.result()


def until_next(period_s: float) -> float:
    """The seconds until this machine's clock is at a multiple of the period.

    What recurs sleeps by this, so the daemons of one machine wake together. Most of what a small
    chore costs is waking, with cold caches. Each machine's clock has a zero of its own, so those of
    a large cluster do not all call at once.
    """
    early_s = EARLY_SHARE * period_s
    return min(period_s, period_s + early_s - (time.monotonic() + early_s) % period_s)


def credential_in(header: Callable[[str, str], str]) -> str:
    """`header` takes a header's name and a default."""
    scheme, _, credential = header("Authorization", "").partition(" ")
    return credential if scheme == "Bearer" else ""


def check_addressing(header: Callable[[str, str], str], daemon: str) -> None:
    """Call it once the caller is known, since a stranger is told nothing."""
    version = header(PROTOCOL_HEADER, PROTOCOL_VERSION)
    if version != PROTOCOL_VERSION:
        raise Incompatible(
            f"{daemon} speaks protocol {PROTOCOL_VERSION}, not {version!r}; install the same "
            "minidfs on every machine, and run `dfs cluster down` and `dfs cluster up`"
        )
    destination = header(DESTINATION_HEADER, daemon)
    if destination != daemon:
        raise Unreachable(f"{destination!r} has moved; {daemon} listens at its old address")


def kind_named(name: str, kinds: Iterable[type[Request[Any]]]) -> type[Request[Any]]:
    for kind in kinds:
        if kind.__name__ == name:
            return kind
    raise BadRequest(f"this daemon knows no request called {name!r}")


def checked_message_size(size: int | None, max_bytes: int = MAX_MESSAGE_BYTES) -> int:
    if size is None or size > max_bytes:
        limit = format_size(max_bytes)
        raise BadRequest(f"a message must state its length, and may be at most {limit}")
    return size


def decode(body: bytes, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(f"malformed {kind.__name__}: {error}") from None


def refusal_for(error: Exception, daemon: str) -> tuple[int, bytes]:
    """The HTTP status and the body. An error that no one expected is also logged."""
    if isinstance(error, DfsError):
        return error.http_status, msgspec.json.encode(Refusal.of(error))
    if isinstance(error, ConnectionError):
        return refusal_for(Unreachable("the connection broke"), daemon)
    log.error("failed to answer a request", exc_info=error)
    return 500, refusal_for(DfsError(f"{daemon} failed with {error!r}; see its log"), daemon)[1]
