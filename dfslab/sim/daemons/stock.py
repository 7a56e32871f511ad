"""The data that a run starts with. It goes straight into the metadata and onto the disks."""

import sqlite3

from dfslab.sim.checking.ledger import Ledger
from dfslab.sim.daemons.client import Written
from dfslab.sim.scenario import CHUNK_BYTES, REPLICATION
from dfslab.sim.world.disk import CAPACITY_BYTES, CONTENTS, ReplicaFile, digest_of
from dfslab.sim.world.site import Site
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.nodes import DiskState
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.ids import ChunkIds
from namenode.chunks.pipelines import choose_pipeline
from namenode.chunks.placement import PlacementPolicy
from namenode.namespace.tree import Tree
from namenode.nodes.membership import Node


class Stock:
    def __init__(
        self, site: Site, db: sqlite3.Connection, policy: PlacementPolicy, ledger: Ledger
    ) -> None:
        self._site = site
        self._db = db
        self._policy = policy
        self._ledger = ledger
        self._random, self._placing = site.random_for("data"), site.random_for("placing data")
        self._tree, self._catalog = Tree(db, site.timeline), Catalog(db)
        self._ids = ChunkIds(db, self._random)
        self._nodes = {
            name: Node(name, machine.peer.rack, "active", "live", disk=DiskState(CAPACITY_BYTES))
            for name, machine in site.machines.items()
        }

    def lay_in(self, chunks: int) -> list[str]:
        """Returns the paths of the files."""
        paths: list[str] = []
        longest = min(4 + chunks // 1000, PAGE_ITEMS)
        self._db.execute("BEGIN")
        rows = [(node.name, node.rack) for node in self._nodes.values()]
        self._db.executemany("INSERT INTO nodes VALUES (?, ?, 'active', 0)", rows)
        while length := min(chunks, self._random.randint(1, longest)):
            paths.append(f"/data/{len(paths) + 1}")
            self._add_file(paths[-1], length * CHUNK_BYTES)
            chunks -= length
        self._db.commit()
        return paths

    def _add_file(self, path: str, size: int) -> None:
        folder, name = self._tree.place_for(path, "student")
        file = self._tree.add_file(folder, name, "student", REPLICATION, CHUNK_BYTES, size)
        nodes, written = list(self._nodes.values()), []
        for offset in range(0, size, CHUNK_BYTES):
            content = self._random.randrange(CONTENTS)
            chunk = Chunk(self._ids.issue(), 1, CHUNK_BYTES, digest_of(content), REPLICATION, None)
            self._catalog.save(chunk)
            self._catalog.add_extent(file, offset, chunk.id)
            written.append(Written(chunk.replica, CHUNK_BYTES, content))
            for node, _ in choose_pipeline(self._policy, nodes, REPLICATION, "", self._placing):
                self._nodes[node.name].incoming_bytes += CHUNK_BYTES
                disk = self._site.machines[node.name].disk
                disk.set_for_good(written[-1].replica, ReplicaFile(CHUNK_BYTES, content))
        self._ledger.promise(path, written)
