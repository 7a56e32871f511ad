"""What users were promised, held against what is on the disks. This is the safety check."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dfslab.sim.daemons.client import Written
from dfslab.sim.scenario import REPLICATION
from dfslab.sim.world.disk import Disk
from dfswire.messages.chunks import ReplicaId, chunk_name


@dataclass
class Violation(Exception):
    """The system broke a promise. The story is told of the chunk or job that is named."""

    kind: str
    text: str
    chunk: int | None = None
    job: str | None = None


@dataclass
class PromisedFile:
    chunks: Sequence[Written]
    replication: int


class Ledger:
    def __init__(self) -> None:
        self.files: dict[str, PromisedFile] = {}
        self.ever_on: dict[ReplicaId, list[Disk]] = defaultdict(list)
        """Where to look for a replica, in the order in which the disks got it."""
        self.touched: list[ReplicaId] = []
        self._path_of: dict[ReplicaId, str] = {}

    def promise(self, path: str, chunks: Sequence[Written], replication: int = REPLICATION) -> None:
        """Call when a user is told that the file is written."""
        self.files[path] = PromisedFile(chunks, replication)
        for written in chunks:
            self._path_of[written.replica] = path
            self.touched.append(written.replica)

    def release(self, path: str) -> PromisedFile | None:
        """Call before a user asks for the file to be removed or replaced."""
        file = self.files.pop(path, None)
        for written in file.chunks if file else ():
            del self._path_of[written.replica]
        return file

    def note_change(self, disk: Disk, replica: ReplicaId) -> None:
        if disk not in self.ever_on[replica]:
            self.ever_on[replica].append(disk)
        if not disk.has_sound(replica):
            self.touched.append(replica)

    def sound_on(self, replica: ReplicaId) -> list[str]:
        return [disk.node for disk in self.ever_on[replica] if disk.has_sound(replica)]

    def check_what_was_touched(self) -> None:
        for replica in self.touched:
            if replica in self._path_of and not self.sound_on(replica):
                raise Violation(
                    "data lost",
                    f"{self._path_of[replica]} was acknowledged, but no disk has a sound copy of "
                    f"its chunk {chunk_name(replica.chunk)}",
                    replica.chunk,
                )
        self.touched.clear()
