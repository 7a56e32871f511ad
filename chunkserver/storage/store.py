"""The replica files. A replica is written in `incoming/`, and moves to `replicas/` only whole."""

import os
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from chunkserver.storage.disk import Disk
from chunkserver.storage.folder import INCOMING_FOLDER
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from dfswire.errors import Damaged, NotFound
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import ReplicaStored
from dfswire.replicas import layout
from dfswire.replicas.checksums import BLOCK_BYTES, checksums_size, sound_bytes
from dfswire.text import MIB

DAMAGE_SUFFIX = ".damaged"
"""Marks a replica that failed its check, so that it is not taken for good after a restart."""
FLUSH_EVERY_BYTES = 4 * MIB


class ReplicaStore:
    def __init__(
        self, folder: Path, cluster_id: str, disk: Disk, health: DiskHealth, inventory: Inventory
    ) -> None:
        self.folder = folder
        self.cluster_id = cluster_id
        self.disk = disk
        self.health = health
        self.inventory = inventory
        self._draft_numbers = count()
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
            self._remove_leftovers(set(entries))

    def begin(self, replica: ReplicaId, size: int) -> "IncomingReplica":
        self.health.take_space(size)
        draft = self.folder / INCOMING_FOLDER / f"{replica}.{next(self._draft_numbers)}"
        return IncomingReplica(self, draft, replica, size)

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
        with self.lock_for(replica):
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
        """Remove the files of a replica that the NameNode has had dropped from the inventory."""
        with self.lock_for(replica):
            # Safe: the NameNode argued that it can go. But if it is in the inventory again, a
            # NameNode that never knew of that order has had it copied here anew, and it stays.
            if self.inventory.get(replica) is None:
                self.disk.remove(layout.data_file(self.folder, replica))
                self.disk.remove(layout.checksums_file(self.folder, replica))
                self.disk.remove(self.damage_mark(replica))

    def damage_mark(self, replica: ReplicaId) -> Path:
        return self.folder / layout.REPLICAS_FOLDER / f"{replica}{DAMAGE_SUFFIX}"

    def lock_for(self, replica: ReplicaId) -> threading.Lock:
        """Held while a replica's files are judged or changed."""
        return self._locks[replica.chunk % len(self._locks)]

    def _remove_leftovers(self, names: set[str]) -> None:
        # Safe: a replica is acknowledged only after it has left `incoming/`.
        for draft in (self.folder / INCOMING_FOLDER).iterdir():
            self.disk.remove(draft)
        for name in names:
            stem = name.rpartition(".")[0]
            if stem not in names and layout.parse_replica_name(stem):
                # Safe: a crash left these checksums, or this mark, with no data to describe.
                self.disk.remove(self.folder / layout.REPLICAS_FOLDER / name)

    def _read_through(self, stored: ReplicaStored) -> None:
        checksums, file = self.open(stored.replica)
        offset = 0
        with file:
            while data := file.read(MIB):
                if (sound := sound_bytes(data, offset, checksums)) < len(data):
                    raise Damaged(f"block {(offset + sound) // BLOCK_BYTES} fails its checksum")
                offset += len(data)
        if offset < stored.size or checksums_size(offset) != len(checksums):
            raise Damaged("it is shorter than when it was written")


class IncomingReplica:
    """Its bytes must be verified before they are written. Call `close` however it ends."""

    def __init__(self, store: ReplicaStore, draft: Path, replica: ReplicaId, size: int) -> None:
        self._store = store
        self._disk = store.disk
        self._stored = ReplicaStored(replica, size)
        self._data_draft = draft
        self._checksums_draft = draft.with_name(draft.name + layout.CHECKSUMS_SUFFIX)
        self._unflushed_bytes = 0
        self._committed = False
        with self._store.health.watching():
            self._file = self._disk.create(draft)

    def write(self, data: bytes | memoryview) -> None:
        with self._store.health.watching():
            self._disk.write(self._file, data)
            self._unflushed_bytes += len(data)
            if self._unflushed_bytes >= FLUSH_EVERY_BYTES:
                self._disk.start_flushing(self._file)
                self._unflushed_bytes = 0

    def commit(self, checksums: bytes) -> None:
        """When this returns, the data, its checksums and both names will survive a power cut."""
        store, disk, replica = self._store, self._disk, self._stored.replica
        with self._store.health.watching():
            with disk.create(self._checksums_draft) as file:
                disk.write(file, layout.checksums_header(store.cluster_id, replica))
                disk.write(file, checksums)
                disk.sync(self._file)
                disk.sync(file)
            with store.lock_for(replica):
                # Safe: this can replace only a replica of the same bytes, or a damaged one.
                disk.rename(self._checksums_draft, layout.checksums_file(store.folder, replica))
                disk.rename(self._data_draft, layout.data_file(store.folder, replica))
                disk.remove(store.damage_mark(replica))
                disk.sync_folder(store.folder / layout.REPLICAS_FOLDER)
                store.inventory.record(self._stored)
        self._committed = True

    def close(self) -> None:
        # What a failing disk keeps here is cleared at the next start.
        with suppress(OSError):
            self._file.close()
        if not self._committed:
            with suppress(OSError):
                self._disk.remove(self._data_draft)
                self._disk.remove(self._checksums_draft)
