"""The scheduler's shell: it carries requests to the core, and carries out its instructions."""

import asyncio
import logging
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.errors import BadRequest, DfsError, NotRunning, Superseded, TryAgain
from dfswire.limits import check_task_counts
from dfswire.messages import Reply, Request
from dfswire.messages.admin import ReadEvents
from dfswire.messages.jobs import (
    ClaimScheduler,
    EndJob,
    GetJobRecord,
    GetJobReport,
    JobProgress,
    JobRecord,
    JobReport,
    JobSpec,
    KillJob,
    ListUnwantedJobs,
    PublishStep,
    StartJob,
    SubmitJob,
    WatchJob,
)
from dfswire.messages.workers import GetSlots, Nudge, WorkerBeat
from dfswire.platform.locks import sole_use_of
from dfswire.rpc.admission import run_until_stopped
from dfswire.rpc.aiohttp_server import listening, make_app
from dfswire.rpc.client import Caller
from dfswire.rpc.network import Network
from mrclient.files.filesystem import FileSystem
from scheduler.core import SchedulerCore
from scheduler.instructions import (
    EndRecorded,
    Happening,
    Instruction,
    JobCannotGoOn,
    JobRecorded,
    JobUnwanted,
    KillRequested,
    NudgeNode,
    PlanStep,
    StepPlanned,
    StepPublished,
)
from scheduler.policy import TaskPolicy
from scheduler.splits import plan_step

log = logging.getLogger(__name__)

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
    _core: SchedulerCore
    _epoch: int

    def __init__(self, caller: Caller, clock: Clock) -> None:
        self._caller = caller
        self._clock = clock
        self._ready = asyncio.Event()
        self._background = asyncio.TaskGroup()
        self._job_ended = asyncio.Condition()

    async def run(self, policy: TaskPolicy | None) -> None:
        """Take over from any earlier scheduler, resume its jobs, and keep time."""
        grant = await self._ask_namenode(ClaimScheduler())
        records = [await self._ask_namenode(GetJobRecord(job)) for job in grant.unfinished_jobs]
        self._epoch = grant.epoch
        self._core = SchedulerCore(grant.epoch, self._caller.home.settings, self._clock, policy)
        async with self._background:
            for record in records:
                self._tell_core(JobRecorded(record))
            self._ready.set()
            while True:
                await asyncio.sleep(self._core.tick_s)
                self._carry_out(self._core.tick())

    async def answer(self, request: Request[Any], request_id: str) -> object:
        if not self._ready.is_set():
            raise TryAgain("the scheduler is waiting for the NameNode")
        match request:
            case WorkerBeat():
                orders, instructions = self._core.beat(request)
                self._carry_out(instructions)
                return orders
            case SubmitJob(spec):
                await self._submit(spec)
            case WatchJob(name, wait_s):
                return await self._watch(name, wait_s)
            case GetJobReport(name):
                return await self._report(name)
            case KillJob(name):
                await self._report(name)  # Refuses a job that never was.
                self._tell_core(KillRequested(name))
            case ReadEvents(after):
                return self._core.events.page_after(after)
            case GetSlots():
                return self._core.slots()
        return None

    async def _submit(self, spec: JobSpec) -> None:
        reads = [(step.reads_step, number) for number, step in enumerate(spec.steps)]
        if not reads or any(read is not None and read >= number for read, number in reads):
            raise BadRequest("a job needs steps, and each can read only an earlier one's output")
        for step in spec.steps:
            check_task_counts(step.maps, step.reducers)
        record = JobRecord(spec, JobReport(spec.job, spec.name, "running", self._clock.wall_s()))
        if await self._ask_namenode(StartJob(self._epoch, record)):
            self._tell_core(JobRecorded(record))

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
        return (await self._ask_namenode(GetJobRecord(name))).report

    def _tell_core(self, happening: Happening) -> None:
        self._carry_out(self._core.handle(happening))

    def _carry_out(self, instructions: list[Instruction]) -> None:
        """If one raises, the scheduler stops: another has taken over, or there is a bug."""
        for instruction in instructions:
            self._background.create_task(self._perform(instruction))

    async def _perform(self, instruction: Instruction) -> None:
        match instruction:
            case NudgeNode(node):
                with suppress(DfsError):  # It will ask at its next beat in any case.
                    timeout_s = self._caller.home.timers.heartbeat_s
                    await asyncio.to_thread(self._caller.call, node, Nudge(), timeout_s)
            case ListUnwantedJobs():
                with suppress(DfsError):  # The core asks again in a moment.
                    ask = self._caller.ask
                    for job in await asyncio.to_thread(ask, NAMENODE, instruction, retry_s=0):
                        self._tell_core(JobUnwanted(job))
            case PlanStep(spec, step):
                self._tell_core(await asyncio.to_thread(self._plan, spec, step))
            case PublishStep():
                self._tell_core(await self._publish(instruction))
            case EndJob():
                await self._ask_namenode(instruction)
                self._tell_core(EndRecorded(instruction.report.job))
                async with self._job_ended:
                    self._job_ended.notify_all()

    def _plan(self, spec: JobSpec, step: int) -> Happening:
        while True:
            try:
                return StepPlanned(spec.job, plan_step(FileSystem(self._caller), spec, step))
            except (TryAgain, NotRunning) as error:
                log.warning("still waiting to plan %s: %s", spec.job, error)
            except Exception as error:
                return JobCannotGoOn(spec.job, f"its input cannot be split: {error}")

    async def _publish(self, request: PublishStep) -> Happening:
        try:
            await self._ask_namenode(request)
        except Superseded:
            raise
        except DfsError as error:
            return JobCannotGoOn(request.report.job, f"its output cannot be published: {error}")
        return StepPublished(request.report.job)

    async def _ask_namenode(self, request: Request[Reply]) -> Reply:
        """Jobs outlast any absence of the NameNode."""
        return await asyncio.to_thread(self._caller.ask, NAMENODE, request, retry_s=math.inf)
