"""The scheduler's shell: it carries requests to the core, and carries out its instructions."""

import asyncio
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.errors import DfsError, TryAgain
from dfswire.messages import Reply, Request
from dfswire.messages.admin import ReadEvents
from dfswire.messages.jobs import (
    EndJob,
    GetJobRecord,
    GetJobReport,
    JobProgress,
    JobReport,
    KillJob,
    SubmitJob,
    WatchJob,
)
from dfswire.messages.workers import GetSlots, Nudge, WorkerBeat
from dfswire.platform.locks import sole_use_of
from dfswire.rpc.admission import run_until_stopped
from dfswire.rpc.aiohttp_server import listening, make_app
from dfswire.rpc.client import Caller, run_steps
from dfswire.rpc.network import Network
from scheduler import instructions
from scheduler.core import SchedulerCore
from scheduler.instructions import Errand, Happening, Instruction, KillRequested, NudgeNode, T
from scheduler.policy import TaskPolicy

REQUESTS = (SubmitJob, WatchJob, GetJobReport, KillJob, WorkerBeat, ReadEvents, GetSlots)


async def serve(
    home: ClusterHome, clock: Clock, network: Network, policy: TaskPolicy | None = None
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    with sole_use_of(home.folder_of(SCHEDULER)):
        shell = _Shell(Caller(home, SCHEDULER, network), clock)
        async with listening(make_app(home, SCHEDULER, REQUESTS, shell.answer), home, SCHEDULER):
            await run_until_stopped(shell.run(policy))


class _Shell:
    """The core's I/O. The core is called only on the event loop, and errands run in threads."""

    _core: SchedulerCore

    def __init__(self, caller: Caller, clock: Clock) -> None:
        self._caller = caller
        self._clock = clock
        self._ready = asyncio.Event()
        self._background = asyncio.TaskGroup()
        self._job_ended = asyncio.Condition()

    async def run(self, policy: TaskPolicy | None) -> None:
        """Take over from any earlier scheduler, resume its jobs, and keep time."""
        epoch, resumed = await self._run_errand(instructions.take_over())
        self._core = SchedulerCore(epoch, self._caller.home.settings, self._clock, policy)
        async with self._background:
            self._tell_core(resumed)
            self._ready.set()
            while True:
                await asyncio.sleep(self._core.tick_s)
                self._carry_out(self._core.tick())

    async def answer(self, request: Request[Any], request_id: str) -> object:
        if not self._ready.is_set():
            raise TryAgain("the scheduler is waiting for the NameNode")
        match request:
            case WorkerBeat():
                orders, decided = self._core.beat(request)
                self._carry_out(decided)
                return orders
            case SubmitJob(spec):
                errand = instructions.submit(spec, self._core.epoch, self._clock.wall_s())
                self._tell_core(await self._run_errand(errand))
            case WatchJob(name, wait_s):
                return await self._watch(name, wait_s)
            case GetJobReport(name):
                return await self._report(name)
            case KillJob(name):
                await self._report(name)  # Refuses a job that never was.
                self._tell_core([KillRequested(name)])
            case ReadEvents(after):
                return self._core.events.page_after(after)
            case GetSlots():
                return self._core.slots()
        return None

    async def _watch(self, name: str, wait_s: float) -> JobProgress:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(wait_s, 1) if wait_s > 0 else 0), self._job_ended:
                await self._job_ended.wait_for(lambda: name not in self._core.jobs)
        if job := self._core.jobs.get(name):
            return self._core.progress(job)
        return JobProgress(state=(await self._report(name)).state)

    async def _report(self, name: str) -> JobReport:
        if job := self._core.jobs.get(name):
            return job.report()
        return (await asyncio.to_thread(self._ask_namenode, GetJobRecord(name))).report

    def _tell_core(self, happenings: Iterable[Happening]) -> None:
        for happening in happenings:
            self._carry_out(self._core.handle(happening))

    def _carry_out(self, decided: list[Instruction]) -> None:
        """If one raises, the task group stops the scheduler."""
        for instruction in decided:
            self._background.create_task(self._perform(instruction))

    async def _perform(self, instruction: Instruction) -> None:
        if isinstance(instruction, NudgeNode):
            with suppress(DfsError):  # It will ask at its next beat in any case.
                timeout_s = self._caller.home.timers.heartbeat_s
                await asyncio.to_thread(self._caller.call, instruction.node, Nudge(), timeout_s)
            return
        self._tell_core(await self._run_errand(instructions.carry_out(instruction)))
        if isinstance(instruction, EndJob):
            async with self._job_ended:
                self._job_ended.notify_all()

    async def _run_errand(self, errand: Errand[T]) -> T:
        return await asyncio.to_thread(run_steps, errand, self._ask_namenode)

    def _ask_namenode(self, request: Request[Reply]) -> Reply:
        retry_s = math.inf if instructions.is_asked_until_answered(request) else 0
        return self._caller.ask(NAMENODE, request, retry_s=retry_s)
