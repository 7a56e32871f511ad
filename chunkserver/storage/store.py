"""The replica files of one node: loading, reading, verifying and erasing them."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NoReturn

from chunkserver.storage.disk import Disk
from chunkserver.storage.folder import INCOMING_FOLDER
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from dfswire.errors import Damaged, NotFound
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import ReplicaStored
from dfswire.replicas import layout
from dfswire.replicas.checksums import SEGMENT_BYTES, checksums_size, sound_bytes
from dfswire.text import MIB

DAMAGE_SUFFIX = ".damaged"
"""Marks a replica that failed its check, so that it is not taken for good after a restart."""


class ReplicaStore:
    def __init__(
        self, folder: Path, cluster_id: str, disk: Disk, health: DiskHealth, inventory: Inventory
    ) -> None:
        self.folder = folder
        self.cluster_id = cluster_id
        self.disk = disk
        self.health = health
        self.inventory = inventory
        self.removals = Removals()
        self._locks = [threading.Lock() for _ in range(64)]

    def load(self) -> None:
        entries = {entry.name: entry for entry in os.scandir(self.folder / layout.REPLICAS_FOLDER)}
        for name, entry in entries.items():
            if replica := layout.parse_replica_name(name):
                damage = ""
                if name + DAMAGE_SUFFIX in entries:
                    damage = "it failed a check before the node restarted"
                elif name + layout.CHECKSUMS_SUFFIX not in entries:
                    damage = "its checksum file is missing"
                self.inventory.record(ReplicaStored(replica, entry.stat().st_size, damage))
        with suppress(OSError), self.health.watching():  # A failing disk may still serve reads.
            # A crash may have come between a rename and its sync. What we report must last.
            self.disk.sync_folder(self.folder / layout.REPLICAS_FOLDER)
        with suppress(OSError):
            self._remove_leftovers(set(entries))

    def new_draft(self, name: str) -> Path:
        """Its name is never used again, not even after a restart, so it may be removed late."""
        return self.folder / INCOMING_FOLDER / f"{name}.{os.urandom(8).hex()}"

    def open(self, replica: ReplicaId) -> tuple[bytes, BinaryIO]:
        """A replica's checksums, and its data file."""
        if self.inventory.get(replica) is None:
            raise NotFound("the node does not hold it")
        with self.disk.open_to_read(layout.checksums_file(self.folder, replica)) as file:
            checksums = layout.parse_checksums_file(file.read(), self.cluster_id, replica)
        return checksums, self.disk.open_to_read(layout.data_file(self.folder, replica))

    def verify(self, replica: ReplicaId) -> str:
        """Read the whole replica, note the verdict, and return the damage found, if any.

        A verdict is never final. A replica on a disk that failed for a moment passes next time.
        """
        with self.locking(replica):
            stored = self.inventory.get(replica)
            if stored is None:
                return "the node does not hold it"
            try:
                self._read_through(stored)
                damage = ""
            except OSError as error:
                damage = str(error.strerror)
            with suppress(OSError):  # A disk that cannot keep the mark will fail the next check.
                if damage:
                    self.disk.create(self.damage_mark(replica)).close()
                elif stored.damage:
                    self.disk.remove(self.damage_mark(replica))
            self.inventory.set_damage(replica, damage)
            return damage

    def erase(self, replica: ReplicaId) -> None:
        """Remove the files of a replica that the NameNode had dropped, or that was never stored."""
        with self.locking(replica):
            # Safe: the NameNode argued that it can go, or no one was ever told that it is here.
            # But if it is in the inventory now, it has been stored here anew, and it stays.
            if self.inventory.get(replica) is None:
                self.disk.remove(layout.data_file(self.folder, replica))
                self.disk.remove(layout.checksums_file(self.folder, replica))
                self.disk.remove(self.damage_mark(replica))

    def damage_mark(self, replica: ReplicaId) -> Path:
        return self.folder / layout.REPLICAS_FOLDER / f"{replica}{DAMAGE_SUFFIX}"

    @contextmanager
    def locking(self, *replicas: ReplicaId) -> Iterator[None]:
        """Held while their files are judged or changed. One order of taking avoids deadlock."""
        with ExitStack() as held:
            for number in sorted({replica.chunk % len(self._locks) for replica in replicas}):
                held.enter_context(self._locks[number])
            yield

    def _remove_leftovers(self, names: set[str]) -> None:
        # Safe: a replica is acknowledged only after it has left `incoming/`.
        for draft in (self.folder / INCOMING_FOLDER).iterdir():
            self.removals.now_or_later(partial(self.disk.remove, draft))
        for name in names:
            stem = name.rpartition(".")[0]
            if stem not in names and (replica := layout.parse_replica_name(stem)):
                # Safe: a crash left these checksums, or this mark, with no data to describe.
                self.removals.now_or_later(partial(self.erase, replica))

    def _read_through(self, stored: ReplicaStored) -> None:
        checksums, file = self.open(stored.replica)
        offset = 0
        with file:
            while data := file.read(MIB):
                if (sound := sound_bytes(data, offset, checksums)) < len(data):
                    raise Damaged(f"segment {(offset + sound) // SEGMENT_BYTES} fails its checksum")
                offset += len(data)
        if offset < stored.size or checksums_size(offset) != len(checksums):
            raise Damaged("it is shorter than when it was written")


# Removals that a failing disk refused. They are tried again until it recovers.


class Removals:
    """They are kept in memory only, since a node that starts finds what is left over anyway."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def later(self, remove: Callable[[], None]) -> None:
        self._waiting.put(remove)

    def now_or_later(self, remove: Callable[[], None]) -> OSError | None:
        """Returns the disk's error, if it has to be later."""
        try:
            remove()
        except OSError as error:
            self.later(remove)
            return error
        return None

    def retry_for_ever(self, pause_s: float) -> NoReturn:
        while True:
            if self.now_or_later(self._waiting.get()):
                time.sleep(pause_s)
