"""Calling a peer whose address is known, once: HTTP over pooled connections."""

import copy
import os
import select
import socket
import ssl
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any, Self, cast

import msgspec

from dfswire.cluster.addresses import AddressBook
from dfswire.cluster.home import ClusterHome
from dfswire.errors import (
    BadRequest,
    DfsError,
    Unauthorized,
    Unreachable,
)
from dfswire.messages import Refusal, Reply, Request, reply_type
from dfswire.rpc import (
    ADDRESSES_HEADER,
    DESTINATION_HEADER,
    PROTOCOL_HEADER,
    PROTOCOL_VERSION,
    REQUEST_ID_HEADER,
)
from dfswire.rpc.network import Network, secure
from dfswire.text import format_size
from dfswire.topology import Peer

MAX_IDLE_CONNECTIONS_PER_PEER = 32
RENEWAL_MENDS = 9, 10, 62
"""OpenSSL's codes for a certificate that is ours, but early, expired, or without a seat's name."""


@contextmanager
def blaming(peer: Peer) -> Iterator[None]:
    """Turn any fault of a connection into `Unreachable`, with the peer's name."""
    try:
        yield
    except DfsError:
        raise
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in RENEWAL_MENDS:
            raise Unreachable(
                f"{peer.name} has yet to renew its certificate, or a clock is wrong "
                f"({error.verify_message})"
            ) from None
        raise Unauthorized(
            f"what answers for {peer.name} at {peer.url} does not have this cluster's certificate "
            f"({error.verify_message}), so it was sent nothing; after an upgrade, join again"
        ) from None
    except TimeoutError:
        raise Unreachable(f"{peer.name} does not answer") from None
    except (OSError, HTTPException) as error:
        reason = getattr(error, "strerror", None) or "the connection broke"
        raise Unreachable(f"cannot reach {peer.name} ({reason})") from None


def encode(request: Request[Any]) -> tuple[str, bytes]:
    """The target and the body of its POST."""
    name, body = type(request).__name__, msgspec.msgpack.encode(request)
    if len(body) > request.max_bytes:
        raise BadRequest(f"{name} is past the {format_size(request.max_bytes)} message limit")
    return f"/rpc/{name}", body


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

    def reply_to(self, request: Request[Reply]) -> Reply:
        return cast(Reply, msgspec.msgpack.decode(self.read(), type=reply_type(type(request))))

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


class Connections:
    """One process's connections to its peers. It may be shared between threads."""

    def __init__(self, home: ClusterHome, name: str, network: Network | None) -> None:
        self.home = home
        self.name = name
        self._delegated = ""
        self._network = network or Network()
        # Keyed by pid as well, since a forked child must not share its parent's connections.
        self._idle: dict[tuple[int, Peer], list[socket.socket]] = defaultdict(list)
        self._idle_lock = threading.Lock()

    def acting_with(self, credential: str) -> Self:
        """The same connections, for requests that are made on a user's behalf."""
        other = copy.copy(self)
        other._delegated = credential
        return other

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
            f"Authorization: Bearer {self._delegated or self.home.token}\r\n"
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
        target, body = encode(request)
        with closing(
            self.open(peer, "POST", target, body, timeout_s=timeout_s, request_id=request_id)
        ) as exchange:
            return exchange.reply_to(request)

    def is_connected_to(self, peer: Peer) -> bool:
        with self._idle_lock:
            idle = self._idle[os.getpid(), peer]
            return bool(idle) and not _is_readable(idle[-1])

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
        if self.home.machine:  # Whatever the peer's URL says, so that none can talk us out of it.
            return secure(connection, self.home.folder, peer)
        return connection


def _is_readable(connection: socket.socket, within_s: float = 0) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(1000 * within_s))


def _refusal(peer: Peer, status: int, body: bytes) -> DfsError:
    try:
        return msgspec.json.decode(body, type=Refusal).as_error()
    except msgspec.DecodeError:
        return Unreachable(f"what answered for {peer.name} is not minidfs (HTTP {status})")
