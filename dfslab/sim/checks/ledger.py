"""What users were promised, held against what is on the disks. This is the safety check."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dfslab.sim.hosts.client import Written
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
    former_tails: Sequence[Written] = ()
    """Chunks that appends have replaced, but that a backup of the file names."""

    @property
    def replicas(self) -> list[ReplicaId]:
        return [written.replica for written in (*self.chunks, *self.former_tails)]


@dataclass
class TrashedFile:
    path: str
    file: PromisedFile
    replaced: bool
    may_go: bool = False
    """It was replaced, and since then a disk that holds some of it has been full."""


class Ledger:
    def __init__(self) -> None:
        self.files: dict[str, PromisedFile] = {}
        self.trash: list[TrashedFile] = []
        """No run is long enough for any of it to expire."""
        self.backed_up: set[ReplicaId] = set()
        self.ever_on: dict[ReplicaId, list[Disk]] = defaultdict(list)
        """Where to look for a replica, in the order in which the disks got it."""
        self.touched: list[ReplicaId] = []
        self._path_of: dict[ReplicaId, str] = {}

    def promise(self, path: str, chunks: Sequence[Written]) -> None:
        """Call when a user is told that a new file is written."""
        self.promise_file(path, PromisedFile(chunks, REPLICATION))

    def promise_file(self, path: str, file: PromisedFile) -> None:
        self.files[path] = file
        self._guard(file, path)

    def promise_in_trash(self, path: str, file: PromisedFile, replaced: bool) -> None:
        self.trash.append(TrashedFile(path, file, replaced))
        self._guard(file, f"the {'replaced' if replaced else 'removed'} {path}")

    def release(self, path: str) -> PromisedFile | None:
        """Call before a user asks for the file to be removed or replaced."""
        if file := self.files.pop(path, None):
            self._unguard(file)
        return file

    def note_full(self, disk: Disk) -> None:
        for trashed in self.trash:
            if trashed.replaced and any(w.replica in disk.files for w in trashed.file.chunks):
                trashed.may_go = True
                self._unguard(trashed.file)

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

    def _guard(self, file: PromisedFile, title: str) -> None:
        self._path_of.update(dict.fromkeys(file.replicas, title))
        self.touched += file.replicas

    def _unguard(self, file: PromisedFile) -> None:
        for replica in file.replicas:
            del self._path_of[replica]
