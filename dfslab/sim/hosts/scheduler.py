"""A shell for the scheduler's core. It follows `scheduler/server.py`."""

from contextlib import suppress
from typing import Any

from dfslab.sim.hosts.client import Client
from dfslab.sim.world.network import Respond
from dfslab.sim.world.site import Site
from dfslab.sim.world.timeline import Doorbell, Process
from dfslab.sim.world.trace import Remark
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, Superseded, Unreachable
from dfswire.messages import Request, jobs
from dfswire.messages.tasks import InputFile
from dfswire.messages.workers import Nudge, WorkerBeat
from scheduler import instructions as told
from scheduler.core import SchedulerCore
from scheduler.policy import TaskPolicy
from scheduler.splits import locate_splits


class SchedulerHost:
    def __init__(self, site: Site, policy: TaskPolicy) -> None:
        self.core: SchedulerCore | None = None
        self.at_worst_moment = Doorbell(site.timeline)
        """Rings when it sets about publishing a step."""
        self._site = site
        self._policy = policy
        self._client = Client(site, SCHEDULER)
        self._process = Process(site.timeline)
        self._process.kill()
        self._epoch = self._last_event = 0

    @property
    def is_up(self) -> bool:
        return self._process.alive

    def start(self) -> None:
        self._process = Process(self._site.timeline)
        self._process.spawn(self._run())

    def crash(self) -> None:
        self._process.kill()
        self._site.network.listeners.pop(SCHEDULER, None)
        self.core = None

    async def publish(self, request: jobs.PublishStep) -> None:
        await self._client.ask(request)

    async def _run(self) -> None:
        site, ask = self._site, self._client.ask
        grant = await ask(jobs.ClaimScheduler())
        records = [await ask(jobs.GetJobRecord(job)) for job in grant.unfinished_jobs]
        self._epoch = grant.epoch
        self.core = core = SchedulerCore(grant.epoch, site.settings, site.timeline, self._policy)
        for record in records:
            self._tell(core, told.JobRecorded(record))
        site.network.listeners[SCHEDULER] = lambda request, _, to: self._answer(core, request, to)
        while True:
            await site.timeline.sleep(core.tick_s)
            self._carry_out(core, core.tick())

    def _answer(self, core: SchedulerCore, request: Request[Any], respond: Respond) -> None:
        match request:
            case WorkerBeat():
                orders, instructions = core.beat(request)
                respond(orders)
                self._carry_out(core, instructions)
            case jobs.SubmitJob(spec):
                self._process.spawn(self._submit(core, spec, respond))
            case jobs.KillJob(job):
                self._tell(core, told.KillRequested(job))
                respond(None)

    async def _submit(self, core: SchedulerCore, spec: jobs.JobSpec, respond: Respond) -> None:
        report = jobs.JobReport(spec.job, spec.name, "running", self._site.timeline.wall_s())
        record = jobs.JobRecord(spec, report)
        reply: DfsError | None = Unreachable("the scheduler broke off its reply")
        try:
            if await self._client.ask(jobs.StartJob(self._epoch, record)):
                self._tell(core, told.JobRecorded(record))
            reply = None
        except Superseded:
            self._site.timeline.after(0, lambda: self._start_afresh(core))
        except DfsError as refusal:
            reply = refusal
        finally:
            respond(reply)

    def _tell(self, core: SchedulerCore, happening: told.Happening) -> None:
        self._carry_out(core, core.handle(happening))

    def _carry_out(self, core: SchedulerCore, instructions: list[told.Instruction]) -> None:
        while page := core.events.page_after(self._last_event):
            self._last_event = self._site.trace.add_page(page)
        for instruction in instructions:
            self._process.spawn(self._perform(core, instruction))

    async def _perform(self, core: SchedulerCore, instruction: told.Instruction) -> None:
        try:
            match instruction:
                case told.NudgeNode(node):
                    with suppress(DfsError):
                        await self._site.network.call(SCHEDULER, node.name, Nudge())
                case jobs.ListUnwantedJobs():
                    with suppress(DfsError):
                        for job in await self._site.network.call(SCHEDULER, NAMENODE, instruction):
                            self._tell(core, told.JobUnwanted(job))
                case told.PlanStep(spec, step):
                    self._tell(core, await self._plan(spec, step))
                case jobs.PublishStep():
                    self._tell(core, await self._try_to_publish(instruction))
                case jobs.EndJob():
                    await self._client.ask(instruction)
                    self._tell(core, told.EndRecorded(instruction.report.job))
        except Superseded:
            self._site.timeline.after(0, lambda: self._start_afresh(core))

    async def _plan(self, spec: jobs.JobSpec, number: int) -> told.Happening:
        step, files = spec.steps[number], spec.inputs
        try:
            if step.reads_step is not None:
                parts = await self._client.parts_in(spec.output_of(step.reads_step))
                files = tuple(InputFile(part.name, part.path, part.size) for part in parts)
            chunks = {file.path: (await self._client.open(file.path)).chunks for file in files}
        except DfsError as error:
            return told.JobCannotGoOn(spec.job, f"its input cannot be split: {error}")
        return told.StepPlanned(spec.job, locate_splits(step, files, chunks))

    async def _try_to_publish(self, request: jobs.PublishStep) -> told.Happening:
        self.at_worst_moment.ring()
        job = request.report.job
        try:
            await self.publish(request)
        except Superseded:
            raise
        except DfsError as error:
            return told.JobCannotGoOn(job, f"its output cannot be published: {error}")
        return told.StepPublished(job)

    def _start_afresh(self, core: SchedulerCore) -> None:
        """A dead scheduler's claim came late. The real daemon stops, for an operator to start."""
        if core is self.core:
            self._site.trace.add(Remark("the scheduler is superseded, and is started again"))
            self.crash()
            self.start()
