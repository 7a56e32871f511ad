"""A whole simulated cluster, which has been running for some time and already holds data."""

import sqlite3
from functools import partial

from dfslab.sim.checking.ledger import Ledger
from dfslab.sim.daemons.chunkserver import Chunkserver
from dfslab.sim.daemons.namenode import NameNodeHost
from dfslab.sim.daemons.stock import Stock
from dfslab.sim.safeguards import PARTS_WITHOUT
from dfslab.sim.scenario import Scenario
from dfslab.sim.world.network import Network
from dfslab.sim.world.site import Machine, Site
from dfslab.sim.world.timeline import START_WALL_S, Timeline
from dfslab.sim.world.trace import Trace
from dfswire.topology import Peer
from namenode.chunks.placement import RackAwarePlacement
from namenode.metadata.database import create_tables
from scheduler.policy import DelayScheduling


class Cluster:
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
            settings, timeline, network, Trace(timeline), self.machines, scenario.random_for
        )
        placement = scenario.placement() if scenario.placement else RackAwarePlacement()
        db = sqlite3.connect(":memory:", isolation_level=None)
        create_tables(db, settings.cluster_id, "root", START_WALL_S)
        self.inputs = Stock(self.site, db, placement, self.ledger).lay_in(
            scenario.chunks_at_start()
        )
        """The files that are there from the start. They never change."""
        self.namenode = NameNodeHost(self.site, db, placement, parts.namenode)
        scheduling = scenario.scheduling or partial(DelayScheduling, timers.locality_wait_s)
        self.scheduler = parts.scheduler(self.site, scheduling())

    def start(self) -> None:
        self.namenode.start()
        self.scheduler.start()
        for machine in self.machines.values():
            self.start_node(machine)

    def start_node(self, machine: Machine) -> None:
        machine.server = Chunkserver(self.site, machine, self._parts.keeper)

    def stop_node(self, machine: Machine) -> None:
        if machine.server:
            machine.server.process.kill()
            machine.server = None
            del self.site.network.listeners[machine.name]

    def close(self) -> None:
        for machine in self.machines.values():
            self.stop_node(machine)
        self.scheduler.crash()
        self.namenode.crash()
        self.namenode.db.close()
