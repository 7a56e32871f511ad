"""The scheduler's shell: it carries requests to the core, and carries out its instructions.

A scheduler is a standby until the NameNode grants it an epoch, and again once another has a later
one. Each epoch has a core of its own, and a standby has none.
"""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec.structs import replace

from dfswire.access import credentials
from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.errors import (
    DfsError,
    Incompatible,
    PermissionDenied,
    Standby,
    Superseded,
    Unauthorized,
)
from dfswire.messages import Reply, Request
from dfswire.messages.accounts import Principal
from dfswire.messages.admin import ReadEvents
from dfswire.messages.jobs import (
    EndJob,
    GetJobRecord,
    GetJobReport,
    GetWaitingJobs,
    JobProgress,
    JobRecord,
    KillJob,
    SubmitJob,
    WatchJob,
)
from dfswire.messages.namenodes import IsActive
from dfswire.messages.workers import (
    GetShare,
    GetSlots,
    Nudge,
    PermitLogs,
    WorkerBeat,
    logs_statement,
)
from dfswire.platform.locks import sole_use_of
from dfswire.rpc.admission import run_until_stopped, until_next
from dfswire.rpc.aiohttp_server import listening, make_app
from dfswire.rpc.client import Caller, run_steps
from dfswire.rpc.gate import Gate
from dfswire.rpc.network import Network
from scheduler import instructions
from scheduler.core import SchedulerCore
from scheduler.instructions import (
    Errand,
    Happening,
    Instruction,
    KillRequested,
    NudgeNode,
    PlanStep,
    T,
)
from scheduler.job import Job, may_see
from scheduler.lease import Lease
from scheduler.policy import TaskPolicy

log = logging.getLogger(__name__)

REQUESTS = (
    SubmitJob, WatchJob, GetJobReport, GetWaitingJobs, KillJob, PermitLogs,
    WorkerBeat, ReadEvents, GetSlots, GetShare, IsActive,
)  # fmt: skip


async def serve(
    home: ClusterHome, name: str, clock: Clock, network: Network, policy: TaskPolicy | None = None
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    with sole_use_of(home.folder_of(name)):
        caller = Caller(home, name, network)
        gate = Gate(caller)
        daemon = _Daemon(caller, gate, clock, policy)
        async with listening(make_app(gate, REQUESTS, daemon.answer), home, name):
            await run_until_stopped(daemon.run())


class _Daemon:
    """One scheduler's process, which is a standby or the active one by turns."""

    def __init__(self, caller: Caller, gate: Gate, clock: Clock, policy: TaskPolicy | None) -> None:
        self._gate = gate
        self._caller = caller
        self._clock = clock
        self._policy = policy
        self._shell: _Shell | None = None
        self._refusal = ""
        """The NameNode's reason why this one is not active, if it has given one."""

    async def run(self) -> None:
        name, settings = self._caller.name, self._caller.home.settings
        while True:
            try:
                epoch, resumed = await _run_errand(self._caller, instructions.take_over(name))
            except (Incompatible, Unauthorized):  # Asking again cannot mend these.
                raise
            except DfsError as refusal:
                self._refusal = str(refusal)
                await asyncio.sleep(until_next(settings.timers.stale_s))
                continue
            core = SchedulerCore(epoch, settings, self._clock, self._policy)
            self._shell, self._refusal = _Shell(core, self._caller, self._gate, self._clock), ""
            try:
                await self._shell.run(resumed)
            except* Superseded:
                log.info("epoch %d is over, so %s stands by", epoch, name)
            self._shell = None

    async def answer(self, request: Request[Any], request_id: str, who: Principal) -> object:
        active = self._shell if self._shell and self._shell.is_active else None
        if isinstance(request, IsActive):
            return active is not None
        if who.role == "task":
            raise PermissionDenied("permission denied: a task may ask the scheduler nothing")
        if active:
            with suppress(Superseded):
                return await active.answer(request, who)
        why = self._refusal or "it is waiting for the NameNode"
        raise Standby(f"{self._caller.name} stands by: {why}")


class _Shell:
    """The core's I/O. The core is called only on the event loop, and errands run in threads."""

    def __init__(self, core: SchedulerCore, caller: Caller, gate: Gate, clock: Clock) -> None:
        self._core = core
        self._gate = gate
        self._caller = caller
        self._clock = clock
        self._lease = Lease(core.epoch, caller.home.timers.dead_s, clock)
        self._is_superseded = False
        self._background = asyncio.TaskGroup()
        self._job_ended = asyncio.Condition()
        self._requests, self._plans = _OneAtATime(), _OneAtATime()

    @property
    def is_active(self) -> bool:
        return self._lease.is_held and not self._is_superseded

    async def run(self, resumed: list[Happening]) -> None:
        """Resume the last scheduler's jobs and keep time, until some errand raises `Superseded`."""
        async with self._background:
            self._background.create_task(self._renew_lease())
            self._tell_core(resumed)
            while True:
                await asyncio.sleep(until_next(self._core.tick_s))
                if self.is_active:  # While beats are refused, no node's silence counts.
                    self._carry_out(self._core.tick())

    async def answer(self, request: Request[Any], who: Principal) -> object:
        if isinstance(request, WorkerBeat):
            orders, decided = self._core.beat(request)
            self._carry_out(decided)
            return orders
        if isinstance(request, WatchJob):
            await self._wait_for_end(request, who)
        async with self._requests.turn_of(who):
            return await self._answer_client(request, who)

    async def _answer_client(self, request: Request[Any], who: Principal) -> object:
        core = self._core
        match request:
            case SubmitJob(spec):
                spec = replace(spec, user=who)
                await self._run_and_tell(
                    instructions.submit(spec, core.epoch, self._clock.wall_s())
                )
            case WatchJob(name):
                job = await self._find(name, who)
                return core.progress(job) if isinstance(job, Job) else JobProgress(job.report.state)
            case GetJobReport(name):
                job = await self._find(name, who)
                return core.report(job) if isinstance(job, Job) else job.report
            case KillJob(name):
                await self._find(name, who)
                self._tell_core([KillRequested(name)])
            case PermitLogs(name):
                await self._find(name, who)
                return credentials.sign(self._gate.keyring, who, logs_statement(name))
            case GetWaitingJobs():
                return core.waiting_jobs(who)
            case ReadEvents(after):
                return core.events.page_after(after, who)
            case GetSlots():
                return core.slots(who)
            case GetShare():
                return core.share(who)
        return None

    async def _wait_for_end(self, watch: WatchJob, who: Principal) -> None:
        if (job := self._core.jobs.get(watch.job)) and may_see(who, job.uid):
            with suppress(TimeoutError):
                async with asyncio.timeout(watch.held_s), self._job_ended:
                    await self._job_ended.wait_for(lambda: watch.job not in self._core.jobs)

    async def _find(self, name: str, who: Principal) -> Job | JobRecord:
        """Refuses a job that never was, or that is another's."""
        job = self._core.jobs.get(name) or await self._record(name)
        if not may_see(who, job.spec.user.uid):
            raise PermissionDenied(f"permission denied: {name} is another user's job")
        return job

    async def _record(self, name: str) -> JobRecord:
        """Asked once. The client tries again, and meanwhile holds none of our threads."""
        return await asyncio.to_thread(self._caller.ask, NAMENODE, GetJobRecord(name), retry_s=0)

    async def _renew_lease(self) -> None:
        while True:
            await self._run_and_tell(self._lease.renew(self._core.hears_nodes))
            await asyncio.sleep(until_next(self._caller.home.timers.heartbeat_s))

    def _tell_core(self, happenings: Iterable[Happening]) -> None:
        if self._is_superseded:  # A request that was under way must go to the next scheduler.
            raise Superseded("another scheduler has taken over")
        for happening in happenings:
            self._carry_out(self._core.handle(happening))

    def _carry_out(self, decided: list[Instruction]) -> None:
        """If one raises, the task group ends them all."""
        for instruction in decided:
            self._background.create_task(self._perform(instruction))

    async def _perform(self, instruction: Instruction) -> None:
        if isinstance(instruction, NudgeNode):
            with suppress(DfsError):  # It will ask at its next beat in any case.
                timeout_s = self._caller.home.timers.heartbeat_s
                await asyncio.to_thread(self._caller.call, instruction.node, Nudge(), timeout_s)
            return
        if isinstance(instruction, PlanStep):
            async with self._plans.turn_of(instruction.spec.user):
                if instruction.spec.job in self._core.jobs:  # It may have been killed meanwhile.
                    await self._run_and_tell(instructions.carry_out(instruction))
            return
        await self._run_and_tell(instructions.carry_out(instruction))
        if isinstance(instruction, EndJob):
            async with self._job_ended:
                self._job_ended.notify_all()

    async def _run_and_tell(self, errand: Errand[list[Happening]]) -> None:
        try:
            self._tell_core(await _run_errand(self._caller, errand))
        except Superseded:
            self._is_superseded = True
            raise


class _OneAtATime:
    """A queue for each user, so that a flood takes one thread, and delays only its sender."""

    def __init__(self) -> None:
        self._locks: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def turn_of(self, who: Principal) -> AsyncIterator[None]:
        if who.is_administrator:
            yield
            return
        async with self._locks[who.uid]:
            await asyncio.sleep(0)  # Beats, and other users, come between any two of this one's.
            yield


async def _run_errand(caller: Caller, errand: Errand[T]) -> T:
    def ask(request: Request[Reply]) -> Reply:
        retry_s = math.inf if instructions.is_asked_until_answered(request) else 0
        return caller.ask(NAMENODE, request, retry_s=retry_s)

    return await asyncio.to_thread(run_steps, errand, ask)
