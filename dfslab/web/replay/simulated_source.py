"""A simulation as the dashboard sees it: its questions go straight to the cores.

A run ends at the instant of harm, long before the NameNode could learn of it. So the state of a
process, and whether a replica is still sound, are read from the modelled machines themselves.
"""

from typing import Any, cast

from msgspec.structs import replace

from dfslab.sim.checks.ledger import PromisedFile
from dfslab.sim.run import Glimpse
from dfslab.sim.scenario import CHUNK_BYTES
from dfslab.sim.world.timeline import START_WALL_S, Process
from dfslab.sim.world.trace import Fault
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.cluster.settings import Settings
from dfswire.errors import NotRunning, TryAgain
from dfswire.events import LoggedEvent
from dfswire.messages import Reply, Request
from dfswire.messages.accounts import ADMINISTRATOR
from dfswire.messages.admin import ReadEvents
from dfswire.messages.chunks import FragmentHolder, Holder, HolderState, LocatedChunk, ReplicaId
from dfswire.messages.files import FileStatus, OpenedFile, OpenFile
from dfswire.messages.jobs import GetJobReport, GetWaitingJobs, WatchJob
from dfswire.messages.namenodes import NameNodeState
from dfswire.messages.workers import GetSlots
from namenode.core import NameNodeCore
from scheduler.core import SchedulerCore

_LIVELIEST_FIRST = ("running", "paused", "stopped")


class SimulatedSource:
    """The `ClusterSource` of a simulation, as it stood at the latest glimpse."""

    glimpse: Glimpse

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._time_s = 0.0
        self._processes: dict[str, str] = {}
        self._vouched: dict[str, OpenedFile] = {}

    def advance(self, glimpse: Glimpse) -> None:
        self.glimpse, self._time_s = glimpse, glimpse.time_s
        burnt = {name for name, state in self._processes.items() if state == "wiped"}
        for entry in glimpse.entries:
            if isinstance(entry.what, Fault) and entry.what.kind == "loss":
                burnt.update(entry.what.targets)
        cluster = glimpse.cluster
        namenodes = {
            name: state if isinstance(state, str) else "running"
            for name, state in glimpse.members.items()
        }
        schedulers = {host.name: _state_of(host.process) for host in cluster.scheduler.hosts}
        self._processes = namenodes | schedulers
        for kind, each in (NAMENODE, namenodes), (SCHEDULER, schedulers):
            self._processes[kind] = min(each.values(), key=_LIVELIEST_FIRST.index)
        for name, machine in cluster.machines.items():
            halted = "wiped" if name in burnt else "stopped"
            self._processes[name] = _state_of(machine.server.process) if machine.server else halted

    def vouch_for(self, path: str, file: PromisedFile) -> None:
        """Answer for a file from the ledger and the disks alone, since no NameNode may be left."""
        cluster, chunks, offset = self.glimpse.cluster, [], 0
        for replica, size, _ in file.chunks:
            whole, parts = [], []
            for disk, fragment in cluster.ledger.ever_held(replica):
                machine = cluster.machines[disk.node]
                state: HolderState = "good" if machine.server else "stale"
                if fragment:
                    parts.append(FragmentHolder(machine.peer, state, fragment))
                else:
                    whole.append(Holder(machine.peer, state))
            chunks.append(LocatedChunk(replica, offset, size, b"", (*whole,), fragments=(*parts,)))
            offset += size
        status = FileStatus(path, 0, False, offset, file.replication, CHUNK_BYTES, 0, "", 0)
        self._vouched[path] = OpenedFile(status, chunks)

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        return cast(Reply, self._answer(daemon, request))

    def process(self, daemon: str) -> str:
        return self._processes.get(daemon, "")

    def settings(self) -> Settings:
        return self._settings

    def now(self) -> float:
        return START_WALL_S + self._time_s

    def _answer(self, daemon: str, request: Request[Any]) -> object:
        glimpse = self.glimpse
        if isinstance(request, OpenFile) and request.path in self._vouched:
            return self._as_on_the_disks(self._vouched[request.path])
        if isinstance(state := glimpse.members.get(daemon), NameNodeState):
            return state
        if daemon == NAMENODE and glimpse.namenode:
            return self._answer_of_namenode(glimpse.namenode, request)
        is_awake = not glimpse.cluster.scheduler.active.process.is_paused
        if daemon == SCHEDULER and glimpse.scheduler and is_awake:
            return _answer_of_scheduler(glimpse.scheduler, request)
        raise NotRunning(f"{daemon} is down")

    def _answer_of_namenode(self, core: NameNodeCore, request: Request[Any]) -> object:
        match request:
            case ReadEvents() if not (self.glimpse.cluster.settled_core or self.glimpse.is_last):
                raise TryAgain("its latest events may yet be undone")
            case ReadEvents():
                return list(map(self._dated_in_the_run, core.handle(request)))
            case OpenFile():
                return self._as_on_the_disks(core.handle(request))
        return core.handle(request)

    def _dated_in_the_run(self, logged: LoggedEvent) -> LoggedEvent:
        """The NameNode's clock may have been wrong by a year, which a replay must not span."""
        is_right = START_WALL_S <= logged.time <= self.now()
        return logged if is_right else replace(logged, time=self.now())

    def _as_on_the_disks(self, opened: OpenedFile) -> OpenedFile:
        def checked(chunk: LocatedChunk) -> LocatedChunk:
            replica = chunk.replica
            holders = (replace(h, state=self._truth(h, replica)) for h in chunk.holders)
            parts = (
                replace(h, state=self._truth(h, replica.part(h.fragment))) for h in chunk.fragments
            )
            return replace(chunk, holders=tuple(holders), fragments=tuple(parts))

        return replace(opened, chunks=list(map(checked, opened.chunks)))

    def _truth(self, holder: Holder, replica: ReplicaId) -> HolderState:
        disk = self.glimpse.cluster.machines[holder.node.name].disk
        if disk.has_sound(replica):
            return holder.state
        return "damaged" if replica in disk.files else "dead"


def _state_of(process: Process) -> str:
    return "stopped" if not process.alive else "paused" if process.is_paused else "running"


def _answer_of_scheduler(core: SchedulerCore, request: Request[Any]) -> object:
    match request:
        case GetWaitingJobs():
            return core.waiting_jobs(ADMINISTRATOR)
        case GetSlots():
            return core.slots()
        case ReadEvents(after):
            return core.events.page_after(after)
        case GetJobReport(job) if job in core.jobs:
            return core.jobs[job].report()
        case WatchJob(job) if job in core.jobs:
            return core.progress(core.jobs[job])
    raise NotRunning("the scheduler is not running this job")
