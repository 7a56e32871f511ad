"""The calling side: pooled connections, typed calls, batches, and retries that apply once."""

import os
import select
import socket
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any, TypeVar, cast

import msgspec

from dfswire.clock import Backoff, Clock
from dfswire.cluster.addresses import AddressBook
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.errors import (
    BadRequest,
    DfsError,
    NotRunning,
    Standby,
    TryAgain,
    Unauthorized,
    Unreachable,
)
from dfswire.messages import Refusal, Reply, Request, reply_type
from dfswire.messages.admin import PING
from dfswire.messages.files import MAX_BATCH_REQUESTS, Batch, Batchable
from dfswire.messages.namenodes import IsActive
from dfswire.rpc import (
    ADDRESSES_HEADER,
    DESTINATION_HEADER,
    PROTOCOL_HEADER,
    PROTOCOL_VERSION,
    REQUEST_ID_HEADER,
)
from dfswire.rpc.network import CLIENT, SERVER_NAME, Network, calling_context
from dfswire.text import MIB, format_size
from dfswire.topology import Peer

T = TypeVar("T")

MAX_IDLE_CONNECTIONS_PER_PEER = 32


@contextmanager
def blaming(peer: Peer) -> Iterator[None]:
    """Turn any fault of a connection into `Unreachable`, with the peer's name."""
    try:
        yield
    except DfsError:
        raise
    except ssl.SSLCertVerificationError as error:
        raise Unauthorized(
            f"what answers for {peer.name} at {peer.url} does not have this cluster's certificate "
            f"({error.verify_message}), so it was sent nothing"
        ) from None
    except TimeoutError:
        raise Unreachable(f"{peer.name} does not answer") from None
    except (OSError, HTTPException) as error:
        reason = getattr(error, "strerror", None) or "the connection broke"
        raise Unreachable(f"cannot reach {peer.name} ({reason})") from None


def pauses(deadline_s: float) -> Iterator[None]:
    """Yield at once, and then after ever longer pauses until `deadline_s` have gone by."""
    backoff = Backoff(Clock(), deadline_s)
    yield
    while not backoff.is_over:
        time.sleep(backoff.next_pause().seconds)
        yield


def run_steps(steps: Generator[Any, Any, T], carry_out: Callable[[Any], object]) -> T:
    """Carry out each instruction that a core yields, and tell it the outcome, until it returns."""
    try:
        instruction = next(steps)
        while True:
            try:
                answer = carry_out(instruction)
            except OSError as error:
                instruction = steps.throw(error)
            else:
                instruction = steps.send(answer)
    except StopIteration as end:
        return cast(T, end.value)


class Exchange:
    """One HTTP request and its response. Whoever opens one closes it."""

    def __init__(
        self,
        peer: Peer,
        connection: socket.socket,
        idle: list[socket.socket],
        addresses: AddressBook | None,
    ) -> None:
        self.peer = peer
        self._addresses = addresses
        self._connection = connection
        self._idle = idle
        self._response: HTTPResponse | None = None

    def send(self, data: bytes | memoryview) -> None:
        with blaming(self.peer):
            self._connection.sendall(data)

    def has_reply(self, within_s: float) -> bool:
        return _is_readable(self._connection, within_s)

    def be_patient(self, timeout_s: float) -> None:
        self._connection.settimeout(timeout_s)

    def response(self) -> HTTPResponse:
        """Wait for the response to begin, and raise the peer's refusal if that is what it is."""
        if self._response is None:
            with blaming(self.peer):
                self._response = HTTPResponse(self._connection)
                self._response.begin()
                if self._addresses:
                    self._addresses.learn_from_header(
                        self._response.getheader(ADDRESSES_HEADER, "")
                    )
                if self._response.status != 200:
                    raise _refusal(self.peer, self._response.status, self._response.read())
        return self._response

    def read(self) -> bytes:
        with blaming(self.peer):
            return self.response().read()

    def read_into(self, buffer: memoryview) -> None:
        with blaming(self.peer):
            if self.response().readinto(buffer) != len(buffer):
                raise Unreachable(f"{self.peer.name} broke off its reply")

    def close(self) -> None:
        response, self._response = self._response, None
        is_reusable = response and response.length == 0 and not response.will_close
        if response:
            response.close()
        if is_reusable and len(self._idle) < MAX_IDLE_CONNECTIONS_PER_PEER:
            self._idle.append(self._connection)
        else:
            self._connection.close()


class Caller:
    """How one process reaches the others. It may be shared between threads."""

    def __init__(self, home: ClusterHome, name: str = CLIENT, network: Network | None = None):
        self.home = home
        self.name = name
        self._network = network or Network()
        self._tls = calling_context(home.folder) if home.machine else None
        # Keyed by pid as well, since a forked child must not share its parent's connections.
        self._idle: dict[tuple[int, Peer], list[socket.socket]] = defaultdict(list)
        self._idle_lock = threading.Lock()
        self._peers: dict[str, Peer] = {}
        self._likely_active: dict[str, str] = {}
        """For each kind of daemon that has standbys, the one to ask first."""

    def open(
        self,
        peer: Peer,
        method: str,
        target: str,
        body: bytes = b"",
        *,
        more_bytes: int = 0,
        timeout_s: float | None = None,
        request_id: str = "",
    ) -> Exchange:
        """Send a request whose body is `body` and then `more_bytes` that the caller will send."""
        head = (
            f"{method} {target} HTTP/1.1\r\n"
            f"Host: {peer.name}\r\n"
            f"Authorization: Bearer {self.home.token}\r\n"
            f"Content-Length: {len(body) + more_bytes}\r\n"
            f"{PROTOCOL_HEADER}: {PROTOCOL_VERSION}\r\n"
            f"{DESTINATION_HEADER}: {peer.name}\r\n"
            f"{REQUEST_ID_HEADER}: {request_id}\r\n\r\n"
        )
        with blaming(peer):
            connection = self._connection_to(peer, timeout_s or self.home.timers.stall_s)
            try:
                connection.sendall(head.encode() + body)  # In one piece, it wakes the peer once.
            except BaseException:
                connection.close()
                raise
        return Exchange(peer, connection, self._idle[os.getpid(), peer], self.home.addresses)

    def call(
        self,
        peer: Peer,
        request: Request[Reply],
        timeout_s: float | None = None,
        request_id: str = "",
    ) -> Reply:
        """Ask once."""
        with closing(self._send(peer, request, timeout_s, request_id)) as exchange:
            return _reply_to(request, exchange)

    def ask(
        self,
        daemon: str,
        request: Request[Reply],
        *,
        retry_s: float | None = None,
        timeout_s: float | None = None,
    ) -> Reply:
        """Ask a daemon wherever it now listens, through restarts, elections and safe mode.

        Every try has the same request id, so a change is applied once, whoever is asked.
        """
        request_id = os.urandom(16).hex()
        for _ in pauses(self.home.timers.retry_s if retry_s is None else retry_s):
            try:
                if daemon in (NAMENODE, SCHEDULER):
                    return self._ask_active(daemon, request, timeout_s, request_id)
                return self.call(self.locate(daemon), request, timeout_s, request_id)
            except (TryAgain, NotRunning) as error:
                last_error = error
        raise last_error

    def _ask_active(
        self, kind: str, request: Request[Reply], timeout_s: float | None, request_id: str
    ) -> Reply:
        """Ask each that may be the active one of a kind, at most once, until one is."""
        failures: dict[str, DfsError] = {}
        while name := self._next_to_try(kind, failures):
            try:
                peer = self._peer_named(name)
                with closing(self._send(peer, request, None, request_id, hurry=True)) as exchange:
                    if request.held_s:
                        exchange.has_reply(within_s=request.held_s)
                    self._await_reply(kind, exchange, timeout_s or self.home.timers.stall_s)
                    reply = _reply_to(request, exchange)
            except (Standby, Unreachable, NotRunning, Unauthorized) as error:  # Or a stranger.
                failures[name] = error
            except DfsError:
                self._likely_active[kind] = name
                raise
            else:
                self._likely_active[kind] = name
                return reply
        raise self._none_active(kind, failures)

    def _next_to_try(self, kind: str, tried: Container[str]) -> str | None:
        likely = self._likely_active.get(kind) or self.home.first_to_try(kind)
        if likely not in tried:
            return likely
        return next((name for name in self.home.names_for(kind) if name not in tried), None)

    def _await_reply(self, kind: str, exchange: Exchange, timeout_s: float) -> None:
        """A slow daemon and a frozen one look alike, so ask the others if one has taken over."""
        pause_s = min(self.home.timers.election_s / 4, timeout_s)
        give_up_s, heir = time.monotonic() + timeout_s, None
        while not exchange.has_reply(within_s=0 if heir else pause_s):
            if heir:
                self._likely_active[kind] = heir
            if heir or time.monotonic() >= give_up_s:
                raise Unreachable(f"{exchange.peer.name} does not answer")
            others = (name for name in self.home.names_for(kind) if name != exchange.peer.name)
            heir = next((name for name in others if self._is_active(name, pause_s)), None)
        exchange.be_patient(timeout_s)

    def _is_active(self, name: str, timeout_s: float) -> bool:
        try:
            return self.call(self._peer_named(name), IsActive(), timeout_s)
        except (TryAgain, NotRunning):
            return False

    def _none_active(self, kind: str, failures: dict[str, DfsError]) -> DfsError:
        errors = [failures[name] for name in self.home.names_for(kind) if name in failures]
        if all(isinstance(error, NotRunning) for error in errors):
            return self.home.not_running(kind)
        heard = [error for error in errors if isinstance(error, Standby | Unauthorized)]
        if heard and all(isinstance(error, Unauthorized) for error in heard):
            return heard[0]
        if len(errors) == 1:
            return errors[0]
        return Unreachable("; ".join(dict.fromkeys(map(str, errors))))

    def _send(
        self,
        peer: Peer,
        request: Request[Any],
        timeout_s: float | None,
        request_id: str,
        hurry: bool = False,
    ) -> Exchange:
        name, body = type(request).__name__, msgspec.msgpack.encode(request)
        if len(body) > request.max_bytes:
            raise BadRequest(f"{name} is past the {format_size(request.max_bytes)} message limit")
        if hurry:  # There are others to try, if this one's machine is gone.
            timeout_s = self.home.timers.election_s + len(body) / MIB
        return self.open(
            peer, "POST", f"/rpc/{name}", body, timeout_s=timeout_s, request_id=request_id
        )

    def locate(self, daemon: str) -> Peer:
        """Where a daemon listens. A kind stands for its active one, which may take an election."""
        names = self.home.names_for(daemon)
        if len(names) < 2:
            return self._peer_named(names[0] if names else daemon)
        self.ask(daemon, PING)
        return self._peer_named(self._likely_active[daemon])

    def _peer_named(self, name: str) -> Peer:
        """A local daemon that keeps a connection open has not moved, and needs no looking up."""
        if (known := self._peers.get(name)) and self.home.machine is None:
            with self._idle_lock:
                if (idle := self._idle[os.getpid(), known]) and not _is_readable(idle[-1]):
                    return known
        if url := self.home.url_of(name):
            peer = self._peers[name] = Peer(name, url)
            return peer
        raise self.home.not_running(name)

    def close(self) -> None:
        with self._idle_lock:
            for connections in self._idle.values():
                while connections:
                    connections.pop().close()

    def _connection_to(self, peer: Peer, timeout_s: float) -> socket.socket:
        with self._idle_lock:
            idle = self._idle[os.getpid(), peer]
            while idle:
                connection = idle.pop()
                if not _is_readable(connection):  # An idle one has nothing to read but its end.
                    connection.settimeout(timeout_s)
                    return connection
                connection.close()
        connection = self._network.connect(self.name, peer, timeout_s)
        if self._tls:  # Whatever the peer's URL says, so that no peer can talk us out of it.
            return self._tls.wrap_socket(connection, server_hostname=SERVER_NAME)
        return connection


def _is_readable(connection: socket.socket, within_s: float = 0) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(1000 * within_s))


def _reply_to(request: Request[Reply], exchange: Exchange) -> Reply:
    return cast(Reply, msgspec.msgpack.decode(exchange.read(), type=reply_type(type(request))))


def _refusal(peer: Peer, status: int, body: bytes) -> DfsError:
    try:
        return msgspec.json.decode(body, type=Refusal).as_error()
    except msgspec.DecodeError:
        return Unreachable(f"what answered for {peer.name} is not minidfs (HTTP {status})")


def outcomes_of(caller: Caller, requests: Sequence[Batchable]) -> list[Any]:
    """Ask the NameNode in batches, since a round trip costs several times what an answer does.

    Returns for each request its reply, or the `DfsError` with which it was refused.
    """
    outcomes = []
    for start in range(0, len(requests), MAX_BATCH_REQUESTS):
        batch = Batch(list(requests[start : start + MAX_BATCH_REQUESTS]))
        outcomes += decode_answers(batch, caller.ask(NAMENODE, batch))
    return outcomes


def decode_answers(batch: Batch, answers: list[bytes | Refusal]) -> list[Any]:
    return [
        answer.as_error()
        if isinstance(answer, Refusal)
        else msgspec.msgpack.decode(answer, type=reply_type(type(request)))
        for request, answer in zip(batch.requests, answers, strict=True)
    ]


def ask_all(caller: Caller, requests: Sequence[Batchable]) -> list[Any]:
    """The replies. The first refusal is raised, though later requests may have taken effect."""
    replies = outcomes_of(caller, requests)
    for index, outcome in enumerate(replies):
        if isinstance(outcome, TryAgain):
            replies[index] = caller.ask(NAMENODE, cast(Request[Any], requests[index]))
        elif isinstance(outcome, Exception):
            raise outcome
    return replies
