"""A shell for the scheduler's core and its errands, in virtual time."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dfslab.sim.world.network import Respond
from dfslab.sim.world.site import Site
from dfslab.sim.world.timeline import Doorbell, Process, run_steps
from dfslab.sim.world.trace import Remark
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, Superseded, Unreachable
from dfswire.messages import Request
from dfswire.messages.jobs import JobSpec, KillJob, PublishStep, SubmitJob
from dfswire.messages.tasks import TaskFailure
from dfswire.messages.workers import Nudge, WorkerBeat
from scheduler import instructions
from scheduler.core import SchedulerCore
from scheduler.instructions import Happening, Instruction, KillRequested, NudgeNode
from scheduler.policy import TaskPolicy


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
