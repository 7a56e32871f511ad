"""A disk and its page cache. A replica holds no bytes, only a number that stands for them."""

from collections.abc import Callable
from dataclasses import dataclass

from dfswire.clock import Clock
from dfswire.messages.chunks import ReplicaId
from dfswire.text import GIB

CAPACITY_BYTES = 1024 * GIB
WRITEBACK_S = 30
"""By then the operating system has written a change of its own accord, as Linux does."""
CONTENTS = 2**64


def digest_of(content: int) -> bytes:
    return content.to_bytes(8)


@dataclass(slots=True)
class ReplicaFile:
    size: int
    content: int = 0
    rotten: bool = False
    damage: str = ""
    """What the node found when it last read the file."""


Watcher = Callable[["Disk", ReplicaId], None]


class Disk:
    def __init__(self, node: str, clock: Clock, watcher: Watcher = lambda *_: None) -> None:
        self.node = node
        self.files: dict[ReplicaId, ReplicaFile] = {}
        self.capacity_bytes = CAPACITY_BYTES
        self.fault = ""
        self._clock = clock
        self._watcher = watcher
        self._unsynced: list[tuple[float, ReplicaId, ReplicaFile | None]] = []
        """When each change was made, to which file, and what it replaced."""

    def has_sound(self, replica: ReplicaId) -> bool:
        return replica in self.files and not self.files[replica].rotten

    def change(self, replica: ReplicaId, file: ReplicaFile | None) -> None:
        """Write a file, or with None remove it."""
        self._unsynced.append((self._clock.monotonic_s(), replica, self.files.get(replica)))
        self.set_for_good(replica, file)

    def sync(self) -> None:
        self._unsynced.clear()

    def set_for_good(self, replica: ReplicaId, file: ReplicaFile | None) -> None:
        if file:
            self.files[replica] = file
        else:
            self.files.pop(replica, None)
        self._watcher(self, replica)

    def rot(self, replica: ReplicaId) -> None:
        self.files[replica].rotten = True
        self._watcher(self, replica)

    def wipe(self) -> None:
        self._unsynced.clear()
        for replica in list(self.files):
            self.set_for_good(replica, None)

    def cut_power(self) -> list[ReplicaId]:
        """New files may vanish, and removed ones come back. Returns those that vanished."""
        held, written_back_s = list(self.files), self._clock.monotonic_s() - WRITEBACK_S
        while self._unsynced:
            changed_s, replica, before = self._unsynced.pop()
            if changed_s > written_back_s:
                self.set_for_good(replica, before)
        return [replica for replica in held if replica not in self.files]
