"""Shells for the cores of the NameNode and the scheduler, in virtual time.

The NameNode's database is in memory, and a crash rolls it back.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import apsw

from dfslab.sim.world.network import Respond
from dfslab.sim.world.site import Site
from dfslab.sim.world.timeline import Doorbell, MachineClock, Process, run_steps
from dfslab.sim.world.trace import Remark
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, Superseded, Unreachable
from dfswire.messages import Request
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.jobs import JobSpec, KillJob, PublishStep, SubmitJob
from dfswire.messages.tasks import TaskFailure
from dfswire.messages.workers import Nudge, WorkerBeat
from namenode.chunks.placement import PlacementPolicy
from namenode.core import NameNodeCore
from namenode.metadata.database import ROOT
from scheduler import instructions
from scheduler.core import SchedulerCore
from scheduler.instructions import Happening, Instruction, KillRequested, NudgeNode
from scheduler.policy import TaskPolicy

COMMIT_S = 0.002


class NameNodeHost:
    """The NameNode's machine. Like `namenode/server.py`, it commits before it lets a reply out."""

    def __init__(
        self,
        site: Site,
        db: apsw.Connection,
        placement: PlacementPolicy,
        core_type: Callable[..., NameNodeCore],
    ) -> None:
        self.core: NameNodeCore | None = None
        self.db = db
        db.execute("BEGIN")
        self.clock = MachineClock(site.timeline)
        self.at_worst_moment = Doorbell(site.timeline)
        """Rings when a change has been made, but not yet committed."""
        self._site = site
        self._placement = placement
        self._core_type = core_type
        self._random = site.random_for(NAMENODE)
        self.process = Process(site.timeline)
        self._held_replies: list[tuple[Respond, object]] = []
        self._committed_changes = db.total_changes()
        self._committing = False
        self._last_event = 0

    @property
    def has_uncommitted_changes(self) -> bool:
        return self.db.total_changes() != self._committed_changes

    def start(self) -> None:
        site = self._site
        self.core = core = self._core_type(
            self.db, site.settings, self.clock, self._random, self._placement
        )
        self.process = Process(site.timeline)
        self.process.spawn(self._tick_for_ever(core))
        site.network.listeners[NAMENODE] = partial(self._answer, core)

    def crash(self) -> None:
        self.process.kill()
        self._site.network.listeners.pop(NAMENODE, None)
        self.db.execute("ROLLBACK; BEGIN")
        for respond, _ in self._held_replies:
            respond(Unreachable("the NameNode broke off its reply"))
        self.core, self._held_replies, self._committing = None, [], False
        self._committed_changes = self.db.total_changes()

    def take_backup(self) -> set[ReplicaId]:
        """Returns the chunks that the backup names, for the files in the root folder."""
        if (core := self.core) is None or self.process.is_paused:
            return set()
        query = """SELECT chunks.id, stamp FROM inodes JOIN extents ON inode = inodes.id
                   JOIN chunks ON chunks.id = chunk WHERE parent = ?"""
        core.spare_tails()
        self._commit(core)
        return {ReplicaId(*row) for row in self.db.execute(query, (ROOT,))}

    def show(self, look: Callable[[NameNodeCore | None], None]) -> None:
        """Let an outsider read the core, and leave no mark: locating a chunk uses up chance."""
        luck, changes = self._random.getstate(), self.db.total_changes()
        look(self.core)
        self._random.setstate(luck)
        if self.db.total_changes() != changes:
            raise RuntimeError("an observer may only read, but this one changed the metadata")

    def _answer(
        self, core: NameNodeCore, request: Request[Any], request_id: str, respond: Respond
    ) -> None:
        try:
            reply = core.handle(request, request_id)
        except DfsError as refusal:
            reply = refusal.with_traceback(None)
        if self.has_uncommitted_changes:
            self._held_replies.append((respond, reply))
            self._commit_soon(core)
        else:
            respond(reply)

    async def _tick_for_ever(self, core: NameNodeCore) -> None:
        while True:
            more = core.tick()
            if self.has_uncommitted_changes:
                self._commit_soon(core)
            await self._site.timeline.sleep(COMMIT_S if more else core.tick_s)

    def _commit_soon(self, core: NameNodeCore) -> None:
        if not self._committing:
            self._committing = True
            self._site.timeline.after(COMMIT_S, lambda: self._commit(core))
            self.at_worst_moment.ring()

    def _commit(self, core: NameNodeCore) -> None:
        if core is not self.core:
            return
        self.db.execute("COMMIT; BEGIN")
        self._committed_changes, self._committing = self.db.total_changes(), False
        while page := core.events.page_after(self._last_event):
            self._last_event = self._site.trace.add_page(page)
        for respond, reply in self._held_replies:
            respond(reply)
        self._held_replies = []


class _Daemon(NamedTuple):
    """One start of the scheduler. There are two while a paused one has been replaced."""

    core: SchedulerCore
    process: Process


class SchedulerHost:
    """The scheduler's machine. Its operator starts a scheduler again that has been superseded."""

    def __init__(self, site: Site, policy: TaskPolicy) -> None:
        self.core: SchedulerCore | None = None
        self.process = Process(site.timeline)
        self.at_worst_moment = Doorbell(site.timeline)
        """Rings when it is about to record a new job, or to publish a step."""
        self.commit_begins: dict[str, Doorbell] = defaultdict(partial(Doorbell, site.timeline))
        """For each job, rings when a step of it is about to be published."""
        self.failures: dict[str, TaskFailure] = {}
        """What the nodes have said of each attempt that failed. It is kept for the checks."""
        self._site = site
        self._policy = policy
        self._last_event = 0

    def start(self) -> None:
        """An earlier scheduler that still lives is left alone, but nothing new reaches it."""
        self._site.network.listeners.pop(SCHEDULER, None)
        self._site.network.paused.pop(SCHEDULER, None)
        self.core, self.process = None, Process(self._site.timeline)
        self.process.spawn(self._run(self.process))

    def crash(self) -> None:
        self.process.kill()
        self._site.network.listeners.pop(SCHEDULER, None)
        self.core = None

    async def publish(self, request: PublishStep) -> None:
        await self._site.network.ask(SCHEDULER, NAMENODE, request)

    async def _ask(self, request: Request[Any]) -> object:
        if isinstance(request, PublishStep):
            await self.publish(request)
            return None
        network = self._site.network
        ask = network.ask if instructions.is_asked_until_answered(request) else network.call
        return await ask(SCHEDULER, NAMENODE, request)

    async def _run(self, process: Process) -> None:
        site = self._site
        epoch, resumed = await run_steps(instructions.take_over(), self._ask)
        self.core = core = SchedulerCore(epoch, site.settings, site.timeline, self._policy)
        daemon = _Daemon(core, process)
        self._tell(daemon, resumed)
        site.network.listeners[SCHEDULER] = partial(self._answer, daemon)
        while True:
            await site.timeline.sleep(core.tick_s)
            self._carry_out(daemon, core.tick())

    def _answer(self, daemon: _Daemon, request: Request[Any], _: str, respond: Respond) -> None:
        match request:
            case WorkerBeat():
                for status in request.attempts:
                    if isinstance(status.outcome, TaskFailure):
                        self.failures[status.attempt] = status.outcome
                orders, decided = daemon.core.beat(request)
                respond(orders)
                self._carry_out(daemon, decided)
            case SubmitJob(spec):
                self.at_worst_moment.ring()
                daemon.process.spawn(self._submit(daemon, spec, respond))
                timed_out = partial(respond, Unreachable("the scheduler does not answer"))
                self._site.timeline.after(self._site.settings.timers.stall_s, timed_out)
            case KillJob(job):
                self._tell(daemon, [KillRequested(job)])
                respond(None)

    async def _submit(self, daemon: _Daemon, spec: JobSpec, respond: Respond) -> None:
        errand = instructions.submit(spec, daemon.core.epoch, self._site.timeline.wall_s())
        try:
            self._tell(daemon, await run_steps(errand, self._ask))
            respond(None)
        except DfsError as refusal:
            respond(refusal)
            if isinstance(refusal, Superseded):
                self._site.timeline.after(0, partial(self._stop_superseded, daemon))

    def _tell(self, daemon: _Daemon, happenings: Iterable[Happening]) -> None:
        for happening in happenings:
            self._carry_out(daemon, daemon.core.handle(happening))

    def _carry_out(self, daemon: _Daemon, decided: list[Instruction]) -> None:
        while page := daemon.core.events.page_after(self._last_event):
            self._last_event = self._site.trace.add_page(page)
        for instruction in decided:
            if isinstance(instruction, PublishStep):
                self.at_worst_moment.ring()
                self.commit_begins[instruction.report.job].ring()
            daemon.process.spawn(self._perform(daemon, instruction))

    async def _perform(self, daemon: _Daemon, instruction: Instruction) -> None:
        if isinstance(instruction, NudgeNode):
            with suppress(DfsError):
                await self._site.network.call(SCHEDULER, instruction.node.name, Nudge())
            return
        try:
            self._tell(daemon, await run_steps(instructions.carry_out(instruction), self._ask))
        except Superseded:
            self._site.timeline.after(0, partial(self._stop_superseded, daemon))

    def _stop_superseded(self, daemon: _Daemon) -> None:
        """It has been replaced, or else a dead scheduler's claim came late."""
        if daemon.process.alive:
            self._site.trace.add(Remark("a scheduler learns that it is superseded, and stops"))
            daemon.process.kill()
            if daemon.core is self.core:
                self.start()
