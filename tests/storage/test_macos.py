"""Syncing as it is done on macOS, with the system calls recorded in place of a Mac's."""

import errno
import fcntl
import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from chunkserver.storage.disk import Disk
from chunkserver.storage.folder import claim_folder
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.replica_writer import ReplicaWriter
from chunkserver.storage.store import ReplicaStore
from dfswire.clock import Clock
from dfswire.messages.chunks import ReplicaId
from dfswire.platform import fsync
from dfswire.replicas.checksums import segment_checksums


@pytest.fixture
def calls(monkeypatch):
    made, rename = [], os.replace
    monkeypatch.setattr(fsync, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "F_FULLFSYNC", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: made.append(command))
    monkeypatch.setattr(os, "fsync", lambda descriptor: made.append("fsync"))
    monkeypatch.setattr(os, "replace", lambda *paths: (made.append("rename"), rename(*paths)))
    return made


def store_replicas(folder, calls, count, is_sealed):
    claim_folder(folder, "ours", "r1n1")
    store = ReplicaStore(
        folder, "ours", Disk(), DiskHealth(Disk(), folder, Clock(), 10), Inventory()
    )
    calls.clear()
    with closing(ReplicaWriter(store)) as writer:
        for chunk in range(count):
            writer.begin(ReplicaId(chunk, 1), 4)
            writer.write(b"data")
            writer.end(segment_checksums(b"data"))
        writer.commit(is_sealed)


def test_a_batch_of_new_chunks_empties_the_drives_cache_once(tmp_path, calls):
    store_replicas(tmp_path, calls, 8, is_sealed=False)
    assert calls == ["fsync"] * 16 + ["rename"] * 16 + ["F_FULLFSYNC"]


def test_a_copy_of_a_sealed_chunk_lasts_before_it_is_named(tmp_path, calls):
    store_replicas(tmp_path, calls, 1, is_sealed=True)
    assert calls == ["fsync", "fsync", "F_FULLFSYNC", "rename", "rename", "F_FULLFSYNC"]


def refuse_with(code):
    def refuse(descriptor, command):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.ENOTTY, errno.EINVAL])
def test_a_volume_that_lacks_the_call_gets_an_fsync(tmp_path, calls, monkeypatch, code):
    monkeypatch.setattr(fcntl, "fcntl", refuse_with(code))
    fsync.sync_path(tmp_path)
    assert calls == ["fsync"]


def test_a_disks_own_error_is_not_taken_for_a_lack_of_the_call(tmp_path, calls, monkeypatch):
    monkeypatch.setattr(fcntl, "fcntl", refuse_with(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        fsync.sync_path(tmp_path)
