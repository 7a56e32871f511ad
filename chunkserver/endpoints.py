"""Replicas over HTTP: `PUT /replicas` receives some, and `GET /replicas/NAME` serves a range."""

from dataclasses import dataclass
from pathlib import Path

from chunkserver.http_server import Connection
from chunkserver.storage.pipeline import Relay
from chunkserver.storage.store import ReplicaStore
from chunkserver.tasks.channel import MAP_OUTPUT_SUFFIX
from chunkserver.tasks.logs import log_file
from chunkserver.tasks.slots import step_folder
from dfswire.errors import BadRequest, Damaged, DfsError, NotFound
from dfswire.limits import MAX_CHUNK_BYTES, MAX_REPLICATION
from dfswire.messages.chunks import ChunkHeader, WriteHeader
from dfswire.messages.workers import ReadTaskLog
from dfswire.replicas.checksums import checksums_size
from dfswire.replicas.layout import parse_replica_name
from dfswire.replicas.pipeline import HEADER_LENGTH
from dfswire.rpc.admission import checked_message_size, decode


@dataclass
class ReplicaEndpoints:
    _store: ReplicaStore
    _relay: Relay

    def receive(self, http: Connection) -> None:
        (length,) = HEADER_LENGTH.unpack(http.read(HEADER_LENGTH.size))
        header = decode(http.read(checked_message_size(length)), WriteHeader)
        if not (
            all(map(_is_plausible, header.chunks))
            and 0 < header.size == http.unread_bytes
            and len(header.downstream) < MAX_REPLICATION
        ):
            raise BadRequest("the write's header does not describe its body")
        http.reply(self._relay.run(header, http.read_into))

    def send(self, http: Connection, name: str) -> None:
        """The bytes go out unchecked, straight from the page cache. The reader verifies them."""
        replica = parse_replica_name(name)
        if replica is None:
            raise BadRequest("that is not the name of a replica")
        offset, length = http.requested_range()
        try:
            checksums, file = self._store.open(replica)
        except DfsError:
            raise
        except OSError as error:
            raise Damaged(str(error.strerror)) from None
        with file:
            http.send_file(file, offset, length, preamble=checksums)


def _is_plausible(chunk: ChunkHeader) -> bool:
    return (
        0 < chunk.size <= MAX_CHUNK_BYTES
        and len(chunk.checksums) == checksums_size(chunk.size)
        and parse_replica_name(str(chunk.replica)) == chunk.replica
    )


# What tasks leave behind, over HTTP: map output for reducers, and logs for users.


@dataclass
class TaskEndpoints:
    _folder: Path

    def send_map_output(self, http: Connection, job: str, step: str, attempt: str) -> None:
        if not (step.isdecimal() and len(step) < 10):
            raise BadRequest("a step is a number")
        offset, length = http.requested_range()
        path = step_folder(self._folder, job, int(step)) / f"{attempt}{MAP_OUTPUT_SUFFIX}"
        try:
            file = path.open("rb")
        except OSError as error:
            raise NotFound(f"the output of {attempt} is gone ({error.strerror})") from None
        with file:
            http.send_file(file, offset, length)

    def read_log(self, request: ReadTaskLog) -> bytes:
        log = log_file(self._folder, request.job, request.attempt)
        return log.read_bytes() if log.exists() else b""
