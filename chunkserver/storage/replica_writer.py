"""Taking in new replicas. Each is written in `incoming/`, and moves to `replicas/` only whole."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from chunkserver.storage.disk import INCOMING_FOLDER
from chunkserver.storage.store import ReplicaStore
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import ReplicaStored
from dfswire.replicas import layout
from dfswire.text import MIB

FLUSH_EVERY_BYTES = 4 * MIB


class ReplicaWriter:
    """Writes the replicas of one write or copy: `begin`, `write` and `end` each, then `commit`.

    Bytes must be verified before they are written. Call `close` however it ends.
    """

    def __init__(self, store: ReplicaStore) -> None:
        self._store, self._disk = store, store.disk
        self._replicas: list[ReplicaStored] = []
        self._files: list[BinaryIO] = []
        self._final_names: dict[Path, Path] = {}
        """For each draft that is not committed, the name that it is to get."""
        self._unflushed_bytes = 0

    def begin(self, replica: ReplicaId, size: int) -> None:
        self._store.health.require_space(size)
        self._replicas.append(ReplicaStored(replica, size))
        self._create(layout.data_file(self._store.folder, replica))

    def write(self, data: bytes | memoryview) -> None:
        self._store.health.require_space(len(data))
        with self._store.health.watching():
            self._disk.write(self._files[-1], data)
        self._unflushed_bytes += len(data)
        if self._unflushed_bytes >= FLUSH_EVERY_BYTES:
            self._start_flushing()

    def end(self, checksums: bytes) -> None:
        replica = self._replicas[-1].replica
        self._start_flushing()
        self._create(layout.checksums_file(self._store.folder, replica))
        self.write(layout.checksums_header(self._store.cluster_id, replica) + checksums)
        self._start_flushing()

    def commit(self, is_sealed: bool) -> None:
        """When this returns, the data, its checksums and their names will survive a power cut.

        On macOS, a power cut before then may keep a name but not its bytes. That cannot harm a new
        chunk, which without a receipt is never sealed under this stamp. A copy of a sealed chunk
        would be taken for sound, so its bytes are made to last before it is named.
        """
        store, disk = self._store, self._disk
        for file in self._files:
            with store.health.watching():
                disk.sync(file)
        if is_sealed:
            with store.health.watching():
                disk.sync_folder(store.folder / INCOMING_FOLDER)
        with store.health.watching(), store.locking(*(each.replica for each in self._replicas)):
            # Last first, so that no data file takes its name before its checksums have theirs.
            for draft, name in reversed(self._final_names.items()):
                # Safe: this can replace only a replica of the same bytes, or a damaged one.
                disk.rename(draft, name)
            for stored in self._replicas:
                disk.remove(store.damage_mark(stored.replica))
            disk.sync_folder(store.folder / layout.REPLICAS_FOLDER)
            for stored in self._replicas:
                store.inventory.record(stored)
        self._final_names.clear()

    def close(self) -> None:
        for file in self._files:
            with suppress(OSError):
                file.close()
        for draft in self._final_names:  # Safe: no one has been told that it is stored.
            self._store.remove_now_or_later(partial(self._disk.remove, draft))
        if self._final_names:  # A commit that failed half way has given some their final names.
            for stored in self._replicas:
                self._store.remove_later(partial(self._store.erase, stored.replica))

    def _create(self, final_name: Path) -> None:
        draft = self._store.new_draft(final_name.name)
        self._final_names[draft] = final_name
        with self._store.health.watching():
            self._files.append(self._disk.create(draft))

    def _start_flushing(self) -> None:
        with self._store.health.watching():
            self._disk.start_flushing(self._files[-1])
        self._unflushed_bytes = 0
