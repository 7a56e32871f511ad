"""One run of a chunkserver: when it beats, and how long its chores take."""

from collections import deque

from chunkserver.heartbeat import GATHER_NEWS_S
from dfslab.sim.hosts.client import DISK_BYTES_PER_S, SYNC_S, Client
from dfslab.sim.hosts.replicas import Chore, ReplicaKeeper
from dfslab.sim.hosts.slot import Slot
from dfslab.sim.world.disk import ReplicaFile
from dfslab.sim.world.site import Machine, Site
from dfslab.sim.world.timeline import Doorbell, Process
from dfslab.sim.world.trace import Remark
from dfswire.cluster.home import NAMENODE
from dfswire.errors import Superseded, TryAgain
from dfswire.messages.chunks import LocatedChunk, ReplicaId
from dfswire.messages.nodes import CopyChunk, DeleteReplica, Order, VerifyReplica


class Chunkserver:
    def __init__(self, site: Site, machine: Machine, keeper_type: type[ReplicaKeeper]) -> None:
        machine.boots += 1
        self.name = machine.name
        self.process = Process(site.timeline)
        self.replicas = keeper_type(
            machine.peer, site.settings.cluster_id, machine.boots, machine.disk
        )
        self._site = site
        self._client = Client(site, machine.name, machine.boots)
        self._news = Doorbell(site.timeline)
        self._chores: dict[type[Order], deque[Chore]] = {}
        self.slot = Slot(site, machine, self.process, self._client)
        self.process.spawn(self._beat_for_ever())
        self.process.spawn(self._scrub_for_ever())

    @property
    def is_quiet(self) -> bool:
        return not self._chores and not self.replicas.inventory.unheard_news()[1]

    def check(self, replica: ReplicaId) -> None:
        if self.replicas.verify(replica):
            self._news.ring()

    async def _beat_for_ever(self) -> None:
        while True:
            self.replicas.begin_session(await self._client.ask(self.replicas.registration))
            try:
                await self._beat_through_session()
            except Superseded:
                continue

    async def _beat_through_session(self) -> None:
        site, urgent = self._site, self.replicas.inventory.urgent
        heartbeat_s = site.settings.timers.heartbeat_s
        while True:
            if urgent.is_set():
                await site.timeline.sleep(GATHER_NEWS_S)
                urgent.clear()
            beat = self.replicas.next_beat()
            try:
                orders = await site.network.call(self.name, NAMENODE, beat)
            except TryAgain:
                await site.timeline.sleep(heartbeat_s / 5)
                continue
            for chore in self.replicas.take_orders(beat, orders):
                self._queue(chore)
            if not beat.is_full and not urgent.is_set():
                await self._news.wait(heartbeat_s)

    def _queue(self, chore: Chore) -> None:
        """Each kind of order has its own queue, so none holds up another."""
        kind = type(chore.order)
        if kind not in self._chores:
            self._chores[kind] = deque()
            self.process.spawn(self._work_through(kind))
        self._chores[kind].append(chore)

    async def _work_through(self, kind: type[Order]) -> None:
        while self._chores[kind]:
            chore = self._chores[kind].popleft()
            error = await self._do(chore)
            self.replicas.inventory.order_done(chore.session, chore.number, error)
            self._news.ring()
        del self._chores[kind]

    async def _do(self, chore: Chore) -> str:
        timeline, inventory = self._site.timeline, self.replicas.inventory
        match chore.order:
            case CopyChunk(chunk) if chore.session == inventory.session:
                return await self._copy(chunk)
            case VerifyReplica(replica):
                stored = inventory.get(replica)
                await timeline.sleep(stored.size / DISK_BYTES_PER_S if stored else 0)
                return self.replicas.verify(replica)
            case DeleteReplica(replica):
                await timeline.sleep(SYNC_S)
                if self.replicas.erase(replica):
                    self._site.trace.add(Remark(f"{self.name} deletes {replica}", replica.chunk))
        return ""

    async def _copy(self, chunk: LocatedChunk) -> str:
        timeline = self._site.timeline
        throttled_until_s = timeline.now_s + chunk.size / self._site.settings.copy_bytes_per_s
        content = await self._client.fetch(chunk)
        if content is None:
            return "no holder could supply it"
        await timeline.sleep(max(0, throttled_until_s - timeline.now_s) + SYNC_S)
        self.replicas.store(chunk.replica, ReplicaFile(chunk.size, content))
        return ""

    async def _scrub_for_ever(self) -> None:
        while True:
            await self._site.timeline.sleep(self._site.settings.timers.scrub_pause_s)
            for replica, file in self.replicas.disk.files.items():
                if file.rotten:  # Reading the others would change nothing.
                    self.check(replica)
