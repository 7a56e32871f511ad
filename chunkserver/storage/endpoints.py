"""Replicas over HTTP: `PUT /replicas` receives one, and `GET /replicas/NAME` serves part of one."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO

from aiohttp import web

from chunkserver.sendfile import requested_range, send_file_range
from chunkserver.storage.relay import Relay
from chunkserver.storage.store import ReplicaStore
from dfswire.errors import BadRequest, Damaged, DfsError, Unreachable
from dfswire.limits import MAX_CHUNK_BYTES, MAX_REPLICATION
from dfswire.messages.chunks import Receipt, ReplicaId, WriteHeader
from dfswire.replicas.checksums import checksums_size
from dfswire.replicas.layout import parse_replica_name
from dfswire.replicas.pipeline import HEADER_LENGTH, PIECE_BYTES, patience_s
from dfswire.rpc.client import Caller
from dfswire.rpc.server import check_message_size, decode, reply_with


@dataclass
class ReplicaEndpoints:
    _store: ReplicaStore
    _caller: Caller
    _receipt: Receipt

    def __post_init__(self) -> None:
        # No write may wait for a thread. Two nodes whose threads were all busy sending to each
        # other would wait for ever.
        self._threads = ThreadPoolExecutor(sys.maxsize, "write")

    async def receive(self, http: web.Request) -> web.Response:
        header = await self._read_header(http)
        relay = Relay(header, self._store, self._caller, self._receipt)
        try:
            for offset in range(0, header.size, PIECE_BYTES):
                piece = await self._read(http, min(PIECE_BYTES, header.size - offset))
                await asyncio.get_running_loop().run_in_executor(self._threads, relay.take, piece)
        except BaseException:
            self._threads.submit(relay.abandon)
            raise
        return reply_with(relay.outcome)

    async def send(self, http: web.Request) -> web.StreamResponse:
        """The bytes go out unchecked, straight from the page cache. The reader verifies them."""
        replica = parse_replica_name(http.match_info["replica"])
        if replica is None:
            raise BadRequest("that is not the name of a replica")
        offset, length = requested_range(http)
        checksums, file = await asyncio.to_thread(self._open, replica)
        with file:
            if offset + length > os.fstat(file.fileno()).st_size:
                raise Damaged("it is shorter than the range asked for")
            return await send_file_range(http, file, offset, length, preamble=checksums)

    def _open(self, replica: ReplicaId) -> tuple[bytes, BinaryIO]:
        try:
            return self._store.open(replica)
        except DfsError:
            raise
        except OSError as error:
            raise Damaged(str(error.strerror)) from None

    async def _read_header(self, http: web.Request) -> WriteHeader:
        (length,) = HEADER_LENGTH.unpack(await self._read(http, HEADER_LENGTH.size))
        check_message_size(length)
        header = decode(await self._read(http, length), WriteHeader)
        if not (
            0 < header.size <= MAX_CHUNK_BYTES
            and len(header.checksums) == checksums_size(header.size)
            and http.content_length == HEADER_LENGTH.size + length + header.size
            and parse_replica_name(str(header.replica)) == header.replica
            and len(header.downstream) < MAX_REPLICATION
        ):
            raise BadRequest("the write's header does not describe its body")
        return header

    async def _read(self, http: web.Request, size: int) -> bytes:
        # Longer than any sender's patience, so that it is the sender who names the stalled node.
        timeout_s = patience_s(self._caller.home.timers.stall_s, MAX_REPLICATION + 1)
        try:
            async with asyncio.timeout(timeout_s):
                return await http.content.readexactly(size)
        except asyncio.IncompleteReadError:
            raise BadRequest("the write's body ends too soon") from None
        except TimeoutError:
            raise Unreachable("the sender fell silent") from None
