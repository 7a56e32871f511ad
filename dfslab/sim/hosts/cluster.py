"""A whole simulated cluster, which has been running for some time and already holds data."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise

import apsw

from dfslab.sim.checks.ledger import Ledger
from dfslab.sim.hosts.chunkserver import Chunkserver
from dfslab.sim.hosts.client import Written
from dfslab.sim.hosts.namenodes import NameNodes
from dfslab.sim.hosts.schedulers import Schedulers
from dfslab.sim.safeguards import PARTS_WITHOUT
from dfslab.sim.scenario import CHUNK_BYTES, REPLICATION, Scenario
from dfslab.sim.unaided import AsThePolicyLikes
from dfslab.sim.world.disk import CAPACITY_BYTES, CONTENTS, MemoryDisk, bytes_of
from dfslab.sim.world.network import Network
from dfslab.sim.world.site import Machine, Site
from dfslab.sim.world.timeline import START_WALL_S, Timeline
from dfslab.sim.world.trace import Trace
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.nodes import DiskState
from dfswire.replicas.checksums import chunk_digest, segment_checksums
from dfswire.topology import Peer
from namenode.active import Active
from namenode.chunks.catalog import Catalog, Chunk, ChunkIds
from namenode.chunks.placement import PlacementPolicy, RackAwarePlacement
from namenode.core import NameNodeCore
from namenode.metadata.database import create_tables
from namenode.namespace.allocation import choose_pipeline
from namenode.namespace.inode import Owner
from namenode.namespace.tree import Tree
from namenode.nodes.membership import Node
from scheduler.policy import DelayScheduling


class Cluster:
    """The hosts of one run, and the ledger of what their users were promised."""

    def __init__(self, scenario: Scenario) -> None:
        self._parts = parts = PARTS_WITHOUT[scenario.without]
        settings, timeline = scenario.settings(), Timeline()
        timers, racks = settings.timers, {node.name: node.rack for node in settings.nodes}
        network = Network(timeline, scenario.random_for("network"), racks, timers.stall_s)
        self.ledger = Ledger()
        self.machines = {
            name: Machine(
                Peer(name, "", parts.rack_as_told(rack)),
                rack,
                parts.disk(name, timeline, self.ledger.note_change),
            )
            for name, rack in racks.items()
        }
        self.site = Site(
            settings, timeline, network, Trace(timeline), self.machines, scenario.random_for,
            is_luck_by_task=scenario.is_scored,
        )  # fmt: skip
        self.is_scored = scenario.is_scored
        placement = scenario.placement() if scenario.placement else RackAwarePlacement()
        with closing(apsw.Connection(":memory:")) as db:
            create_tables(db, settings.cluster_id, "root", START_WALL_S)
            stock = _Stock(self.site, db, placement, self.ledger)
            self.inputs = stock.lay_in(scenario.chunks_at_start())
            """The files that are there from the start. They never change."""
            image = db.serialize("main")
        core_type = partial(parts.namenode, placement=placement)
        if scenario.is_scored:
            core_type = partial(core_type, goal_of=partial(AsThePolicyLikes, placement))
            if scenario.placement:  # Writing that data was most of the policy's work.
                network.cross_rack_bytes += stock.cross_rack_bytes
        self.namenodes = NameNodes(self.site, image, partial(parts.member, core_type=core_type))
        scheduling = scenario.scheduling or partial(DelayScheduling, timers.locality_wait_s)
        self.scheduler = Schedulers(self.site, scheduling(), parts.scheduler)

    @property
    def active_core(self) -> NameNodeCore | None:
        """The active NameNode's, if it runs."""
        return active.core if (active := self._active()) else None

    @property
    def settled_core(self) -> NameNodeCore | None:
        """The same, if it holds nothing that may yet be undone."""
        return active.core if (active := self._active()) and not active.batch else None

    def _active(self) -> Active | None:
        host = self.namenodes.leader
        return host.member.active if host and host.member and not host.process.is_paused else None

    def show(self, look: Callable[[], None]) -> None:
        """Let an outsider read the cores, and leave no mark.

        Locating a chunk uses up chance, and a look at its timer tells a core that it is awake.
        """
        members = [host.member for host in self.namenodes.hosts.values() if host.member]
        databases = [member.store.image.db for member in members if member.store.image]
        luck, changes = self.namenodes.random.getstate(), [db.total_changes() for db in databases]
        timer = vars(core.timer) if (core := self.active_core) else {}
        readings = dict(timer)
        look()
        timer.update(readings)
        self.namenodes.random.setstate(luck)
        if [db.total_changes() for db in databases] != changes:
            raise RuntimeError("an observer may only read, but this one changed the metadata")

    def start(self) -> None:
        self.namenodes.start()
        self.scheduler.start()
        for machine in self.machines.values():
            self.start_node(machine)

    def start_node(self, machine: Machine) -> None:
        machine.server = Chunkserver(self.site, machine, self._parts.inventory, self._parts.node)

    def stop_node(self, machine: Machine) -> None:
        if machine.server:
            machine.server.process.kill()
            machine.server = None
            del self.site.network.listeners[machine.name]

    def close(self) -> None:
        for machine in self.machines.values():
            self.stop_node(machine)
        self.scheduler.crash()
        self.namenodes.close()


class _Stock:
    """The data that a run starts with. It goes straight into the metadata and onto the disks."""

    def __init__(
        self, site: Site, db: apsw.Connection, policy: PlacementPolicy, ledger: Ledger
    ) -> None:
        self.cross_rack_bytes = 0
        """What its pipelines would have sent between racks."""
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
        self._db.execute("COMMIT")
        return paths

    def _add_file(self, path: str, size: int) -> None:
        folder, name = self._tree.place_for(path, Owner("student"))
        file = self._tree.add_file(folder, name, Owner("student"), REPLICATION, CHUNK_BYTES, size)
        nodes, written = list(self._nodes.values()), []
        for offset in range(0, size, CHUNK_BYTES):
            content = self._random.randrange(CONTENTS)
            digest = chunk_digest(segment_checksums(data := bytes_of(CHUNK_BYTES, content)))
            chunk = Chunk(self._ids.issue(), 1, CHUNK_BYTES, digest, REPLICATION, None)
            self._catalog.save(chunk)
            self._catalog.add_extent(file, offset, chunk.id)
            written.append(Written(chunk.replica, CHUNK_BYTES, content))
            disks = []
            for node, _ in choose_pipeline(self._policy, nodes, REPLICATION, "", self._placing):
                self._nodes[node.name].incoming_bytes += CHUNK_BYTES
                disks.append(self._site.machines[node.name].disk)
            racks = (self._site.machines[disk.node].rack for disk in disks)
            self.cross_rack_bytes += CHUNK_BYTES * sum(a != b for a, b in pairwise(racks))
            MemoryDisk.lay_in(disks, self._site.settings.cluster_id, written[-1].replica, data)
        self._ledger.promise(path, written)
