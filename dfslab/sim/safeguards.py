"""Each safeguard can be taken away, by putting a careless part in the place of a careful one.

The daemons have no such switches, and the checker is not told what is missing.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import msgspec

from dfslab.sim.hosts.replicas import Chore, ReplicaKeeper
from dfslab.sim.hosts.scheduler import SchedulerHost
from dfslab.sim.scenario import Safeguard
from dfslab.sim.world.disk import Disk, ReplicaFile
from dfslab.sim.world.trace import Remark
from dfswire.clock import Clock
from dfswire.cluster.settings import Settings
from dfswire.messages import Mutation
from dfswire.messages.chunks import Receipt, ReplicaId
from dfswire.messages.jobs import GetJobRecord, PublishStep, attempt_output_path
from dfswire.messages.nodes import DeleteReplica, Heartbeat, Order
from dfswire.paths import SUCCESS_FILE
from namenode.chunks.placement import PlacementPolicy
from namenode.core import NameNodeCore
from namenode.namespace.tree import Tree
from namenode.safemode import SafeModeSwitch


class NeverSyncs(Disk):
    def sync(self) -> None:
        pass


class IgnoresStamps(ReplicaKeeper):
    """It files a replica under its chunk's id alone, so it cannot tell one generation from the
    next: a new one replaces the old, and an order to delete either takes whichever is there."""

    def store(self, replica: ReplicaId, file: ReplicaFile) -> Receipt:
        earlier = self._held_as(replica)
        self.inventory.drop(earlier)
        self.erase(earlier)
        return super().store(replica, file)

    def take_orders(self, beat: Heartbeat, orders: dict[int, Order]) -> list[Chore]:
        as_understood = {
            number: DeleteReplica(self._held_as(o.replica)) if isinstance(o, DeleteReplica) else o
            for number, o in orders.items()
        }
        return super().take_orders(beat, as_understood)

    def _held_as(self, replica: ReplicaId) -> ReplicaId:
        return next((held for held in self.disk.files if held.chunk == replica.chunk), replica)


class _NeverOn(SafeModeSwitch):
    def review(self) -> None:
        self.starting = False


class NoSafeMode(NameNodeCore):
    """It answers from the moment that it starts, on whatever reports it has so far."""

    def __init__(
        self,
        db: sqlite3.Connection,
        settings: Settings,
        clock: Clock,
        random: Random,
        placement: PlacementPolicy | None = None,
    ) -> None:
        from unittest.mock import patch  # Slow to import.

        with patch("namenode.core.SafeModeSwitch", _NeverOn):
            super().__init__(db, settings, clock, random, placement)


class MovePart(Mutation[None], frozen=True):
    step: PublishStep
    index: int


class TakesPartsSingly(NameNodeCore):
    """It lets the scheduler move each part into place by itself, as Hadoop's committer does."""

    def __init__(
        self,
        db: sqlite3.Connection,
        settings: Settings,
        clock: Clock,
        random: Random,
        placement: PlacementPolicy | None = None,
    ) -> None:
        super().__init__(db, settings, clock, random, placement)
        self._tree = Tree(db, clock)
        self.handlers[MovePart] = self._move_part
        self.handlers[PublishStep] = self._mark_as_done

    def _move_part(self, request: MovePart) -> None:
        step, tree, job = request.step, self._tree, request.step.report.job
        path = f"{self._output_of(step)}/part-{request.index:05}"
        if earlier := tree.find(path):
            tree.discard(earlier)
        part = tree.require_file(attempt_output_path(job, step.winners[request.index]))
        tree.move(part, *tree.place_for(path, part.owner))

    def _mark_as_done(self, step: PublishStep) -> None:
        self._tree.add_file(self._tree.require(self._output_of(step)).id, SUCCESS_FILE, "", 1, 0)
        self._db.execute(
            "UPDATE jobs SET steps_done = ?, report = ? WHERE id = ?",
            (step.step + 1, msgspec.msgpack.encode(step.report), step.report.job),
        )

    def _output_of(self, step: PublishStep) -> str:
        return self._jobs.get_record(GetJobRecord(step.report.job)).spec.output_of(step.step)


class PublishesPartsSingly(SchedulerHost):
    async def publish(self, request: PublishStep) -> None:
        for index in range(parts := len(request.winners)):
            text = f"the scheduler sets about moving part {index + 1} of {parts} into place"
            self._site.trace.add(Remark(text, job=request.report.job))
            await self._client.ask(MovePart(request, index))
        await super().publish(request)


@dataclass(frozen=True)
class Parts:
    rack_as_told: Callable[[str], str] = lambda rack: rack
    disk: type[Disk] = Disk
    keeper: type[ReplicaKeeper] = ReplicaKeeper
    namenode: type[NameNodeCore] = NameNodeCore
    scheduler: type[SchedulerHost] = SchedulerHost
    lesson: str = ""


PARTS_WITHOUT: dict[Safeguard | None, Parts] = {
    None: Parts(),
    "rack-awareness": Parts(
        rack_as_told=lambda rack: "default-rack",
        lesson="A NameNode that knows the racks keeps every chunk on two, because the machines "
        "of one rack fail together.",
    ),
    "fsync": Parts(
        disk=NeverSyncs,
        lesson="Copies in the page cache are no copies when one power cut reaches them all. So a "
        "node syncs a replica before it gives its receipt.",
    ),
    "generation-stamps": Parts(
        keeper=IgnoresStamps,
        lesson="A chunk that is sent again gets a new stamp, so that an order to clear away what "
        "the broken pipeline left cannot hit the replicas that count.",
    ),
    "safe-mode": Parts(
        namenode=NoSafeMode,
        lesson="A NameNode that has just started knows where nothing is. In safe mode it has "
        "readers wait for the nodes' reports, and does not call their data lost.",
    ),
    "atomic-commit": Parts(
        namenode=TakesPartsSingly,
        scheduler=PublishesPartsSingly,
        lesson="A reader cannot tell half of an output from all of it. So one transaction "
        "publishes every part.",
    ),
}
