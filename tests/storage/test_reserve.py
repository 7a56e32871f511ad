"""Replicas leave the reserve free, which the NameNode's database may need."""

from contextlib import closing

import pytest

from chunkserver.storage.disk import Disk
from chunkserver.storage.folder import claim_folder
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.replica_writer import ReplicaWriter
from chunkserver.storage.store import ReplicaStore
from dfswire.clock import Clock
from dfswire.messages.chunks import ReplicaId


class SmallDisk(Disk):
    free_bytes = 1000

    def write(self, file, data):
        self.free_bytes -= len(data)

    def capacity_and_free_bytes(self, folder):
        return 2000, self.free_bytes


def test_nodes_that_share_a_disk_leave_the_reserve_between_them(tmp_path):
    """Each has room for its replica when the write begins, but the two together have not."""

    def writer_of(node):
        (folder := tmp_path / node).mkdir()
        claim_folder(folder, "ours", node)
        health = DiskHealth(disk, folder, Clock(), 10)
        return closing(ReplicaWriter(ReplicaStore(folder, "ours", disk, health, Inventory())))

    disk = SmallDisk()
    with writer_of("r1n1") as one, writer_of("r2n1") as other:
        for writer in (one, other):
            writer.begin(ReplicaId(1, 1), 500)
        with pytest.raises(OSError, match="its disk is full"):
            for writer in (one, other) * 5:
                writer.write(bytes(100))
    assert disk.free_bytes == 100
