"""A shell for the chunkserver's core and its real store. It follows `chunkserver/server.py`."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence

from chunkserver.core import ORDERS_AT_ONCE, AcceptedOrder, ChunkserverCore
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.pipeline import Downstream, relay
from chunkserver.storage.store import ReplicaStore
from dfslab.sim.checks.ledger import Violation
from dfslab.sim.hosts.client import DISK_BYTES_PER_S, Client
from dfslab.sim.hosts.slot import Slot
from dfslab.sim.world.disk import NODE_FOLDER, MemoryDisk
from dfslab.sim.world.site import SYNC_S, Machine, Site
from dfslab.sim.world.timeline import Flag, Process
from dfslab.sim.world.trace import Remark
from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE
from dfswire.cluster.settings import Settings
from dfswire.errors import DataUnavailable, DfsError
from dfswire.messages.chunks import LocatedChunk, Receipt, ReplicaId, WriteHeader, WriteOutcome
from dfswire.messages.nodes import CopyChunk, DeleteReplica, Order, RegisterNode, VerifyReplica
from dfswire.topology import Peer


def boot_core(
    peer: Peer,
    boot: int,
    settings: Settings,
    clock: Clock,
    disk: MemoryDisk,
    inventory: Inventory,
    core_type: type[ChunkserverCore] = ChunkserverCore,
) -> ChunkserverCore:
    """Start a chunkserver's core on what the disk holds."""
    health = DiskHealth(disk, NODE_FOLDER, clock, settings.timers.stall_s)
    store = ReplicaStore(NODE_FOLDER, settings.cluster_id, disk, health, inventory)
    store.load()
    registration = RegisterNode(peer, settings.cluster_id, boot, "")
    return core_type(registration, settings.timers, clock, store)


class Chunkserver:
    """One run of a chunkserver, from its start to its crash. It decides how long things take."""

    def __init__(
        self,
        site: Site,
        machine: Machine,
        inventory_type: Callable[..., Inventory],
        core_type: type[ChunkserverCore],
    ) -> None:
        machine.boots += 1
        self._site, self._name, self._disk = site, machine.name, machine.disk
        self._receipt = Receipt(machine.name, machine.boots)
        self._client = Client(site, machine.name, machine.boots)
        self._urgent_news = Flag(site.timeline)
        self._queues: dict[type[Order], deque[AcceptedOrder]] = {k: deque() for k in ORDERS_AT_ONCE}
        self._workers: Counter[type[Order]] = Counter()
        self._throttled_until_s = 0.0
        inventory = inventory_type(self._urgent_news.set)
        self.core = boot_core(
            machine.peer,
            machine.boots,
            site.settings,
            site.timeline,
            machine.disk,
            inventory,
            core_type,
        )
        self._store = self.core.store
        self.process = Process(site.timeline)
        slot = Slot(site, machine, self.process, self._client)
        self.slots, self.map_outputs = slot.core, slot.map_outputs
        for duty in (self._beat_for_ever, self._tend_for_ever, self._scrub_for_ever):
            self.process.spawn(duty())

    @property
    def is_quiet(self) -> bool:
        return not self._workers.total() and not self._store.inventory.unheard_news()[1]

    def receive(
        self, header: WriteHeader, contents: Sequence[bytes], onward: Downstream
    ) -> WriteOutcome:
        arriving = iter(contents)
        return relay(self._store, self._receipt, header, lambda _: [next(arriving)], onward)

    def read(self, replica: ReplicaId) -> tuple[bytes, bytes]:
        checksums, file = self._store.open(replica)
        return checksums, file.read()

    def check(self, replica: ReplicaId) -> str:
        return self._store.verify(replica)

    async def _beat_for_ever(self) -> None:
        site = self._site
        while True:
            self._urgent_news.clear()
            request = self.core.next_request()
            try:
                reply: object = await site.network.call(self._name, NAMENODE, request)
            except DfsError as error:
                reply = error.with_traceback(None)
            orders, rest = self.core.take_reply(request, reply)
            for accepted in orders:
                self._queue(accepted)
            if rest.after_news_s is None:
                await site.timeline.sleep(rest.length_s)
            elif await self._urgent_news.wait(rest.length_s):
                await site.timeline.sleep(rest.after_news_s)

    def _queue(self, accepted: AcceptedOrder) -> None:
        kind = type(accepted.order)
        self._queues[kind].append(accepted)
        if self._workers[kind] < ORDERS_AT_ONCE[kind]:
            self._workers[kind] += 1
            self.process.spawn(self._work_through(kind))

    async def _work_through(self, kind: type[Order]) -> None:
        while self._queues[kind]:
            if self.core.is_still_wanted(accepted := self._queues[kind].popleft()):
                await self._carry_out(accepted)
        self._workers[kind] -= 1

    async def _carry_out(self, accepted: AcceptedOrder) -> None:
        """The order's time passes first, and then the core does its work in an instant."""
        sleep, pieces = self._site.timeline.sleep, iter(list[bytes]())
        match accepted.order:
            case CopyChunk(chunk):
                pieces = await self._pull(chunk)
            case VerifyReplica(replica):
                stored = self._store.inventory.get(replica)
                await sleep(stored.size / DISK_BYTES_PER_S if stored else 0)
            case DeleteReplica():
                await sleep(SYNC_S)
        fault = self.core.carry_out(accepted, pieces)
        if fault and not isinstance(fault, OSError):
            raise fault  # The daemon logs a bug and goes on, but a run should tell of it.
        self._note_erasures()

    async def _pull(self, chunk: LocatedChunk) -> Iterator[bytes]:
        timeline, start_s = self._site.timeline, self._site.timeline.now_s
        turn_s = chunk.size / self._site.settings.copy_bytes_per_s
        self._throttled_until_s = until_s = max(start_s, self._throttled_until_s) + turn_s
        try:
            data = await self._client.pull(chunk)
        except DataUnavailable as error:
            self._throttled_until_s -= turn_s
            return _failing_with(error)
        await timeline.sleep(max(0, until_s - timeline.now_s) + SYNC_S)
        return iter([data])

    async def _tend_for_ever(self) -> None:
        while True:
            await self._site.timeline.sleep(self._site.settings.timers.heartbeat_s)
            self._store.tend()
            self._note_erasures()

    async def _scrub_for_ever(self) -> None:
        disk = self._disk
        while True:
            await self._site.timeline.sleep(self._site.settings.timers.scrub_pause_s)
            # To read a sound replica from a disk that has never failed would change nothing.
            for replica in [r for r in disk.files if disk.has_failed or not disk.has_sound(r)]:
                self._store.verify(replica)

    def _note_erasures(self) -> None:
        while self._disk.erased:
            replica = self._disk.erased.pop(0)
            self._site.trace.add(Remark(f"{self._name} deletes {replica}", replica.chunk))
            if self._store.inventory.get(replica):
                text = f"{self._name} deleted {replica}, but goes on offering it"
                raise Violation("unsafe deletion", text, replica.chunk)


def _failing_with(error: DfsError) -> Iterator[bytes]:
    """The pieces of a chunk that cannot be read. As in the daemon, asking for one raises."""
    yield from ()
    raise error
