"""People who submit a job, watch for its output, and check it against the true answer."""

from dataclasses import dataclass

from dfslab.sim.checks.ledger import Violation
from dfslab.sim.hosts.client import Client, Written
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.hosts.slot import COUNTER_GROUP, ENDLESS_INTERPRETER
from dfslab.sim.world.disk import CONTENTS
from dfswire.cluster.home import SCHEDULER
from dfswire.errors import DataUnavailable, NotFound
from dfswire.messages import jobs
from dfswire.messages.files import RenewLeases
from dfswire.messages.tasks import Step
from dfswire.paths import SUCCESS_FILE

WATCH_S = 1
RENEW_EVERY_WATCHES = 5


@dataclass(frozen=True)
class JobPlan:
    name: str
    start_s: float
    input: str
    reducers: tuple[int, ...]
    """For each step."""
    uses_chance: bool = False
    kill_after_watches: int | None = None
    is_abandoned: bool = False
    """It would never end by itself, its output is for its submitter, and the submitter dies."""


class Submitter:
    def __init__(self, cluster: Cluster, plan: JobPlan) -> None:
        self._site, self._ledger, self._plan = cluster.site, cluster.ledger, plan
        self._client = Client(cluster.site, f"{plan.name}-submitter")
        self._output = f"/out/{plan.name}"
        self._input = self._ledger.files[plan.input].chunks
        self._tasks: list[dict[str, int]] = []
        """How many tasks of each kind must count, for each step."""
        self._parts = len(self._input)
        for reducers in plan.reducers:
            self._tasks.append({"map": self._parts} | ({"reduce": reducers} if reducers else {}))
            self._parts = reducers or self._parts
        self.job = ""
        self.report: jobs.JobReport | None = None
        self.is_done = False

    async def run(self) -> None:
        await self._site.timeline.sleep(self._plan.start_s)
        is_submitted = await self._submit()
        if is_submitted and self._plan.is_abandoned:
            self.report = await self._look_on()
        else:
            if is_submitted:
                self.report = report = await self._watch()
                await self._judge(report)
            await self._client.ask(jobs.ReleaseJob(self.job))
        self.is_done = True

    async def _submit(self) -> bool:
        plan, client = self._plan, self._client
        self.job = await client.ask(jobs.CreateJob("student"))
        if plan.uses_chance:
            self._site.chancy_jobs.add(self.job)
        steps = tuple(
            Step(reducers, reads_step=number - 1 if number else None)
            for number, reducers in enumerate(plan.reducers)
        )
        output, python = (None, ENDLESS_INTERPRETER) if plan.is_abandoned else (self._output, "")
        try:
            inputs = tuple(await client.ask(jobs.PinFiles(self.job, [plan.input])))
            spec = jobs.JobSpec(self.job, plan.name, inputs, steps, output, "student", python)
            await self._site.network.ask(client.name, SCHEDULER, jobs.SubmitJob(spec))
        except NotFound:
            return False  # The scheduler was away for longer than the lease.
        return True

    async def _watch(self) -> jobs.JobReport:
        """It also takes the output as soon as there is any, as the next job in a chain might."""
        client, watches = self._client, 0
        while (report := (await client.ask(jobs.GetJobRecord(self.job))).report).ended is None:
            await self._take_output()
            await self._site.timeline.sleep(WATCH_S)
            watches += 1
            if watches % RENEW_EVERY_WATCHES == 0:
                await client.ask(RenewLeases((self.job,)))
            if watches == self._plan.kill_after_watches:
                await self._site.network.ask(client.name, SCHEDULER, jobs.KillJob(self.job))
        return report

    async def _look_on(self) -> jobs.JobReport:
        """Wait for the end as a bystander, who neither renews the lease nor releases it."""
        request = jobs.GetJobRecord(self.job)
        while (report := (await self._client.ask(request)).report).ended is None:
            await self._site.timeline.sleep(WATCH_S)
        return report

    async def _judge(self, report: jobs.JobReport) -> None:
        has_output = await self._take_output()
        if has_output != (report.state == "succeeded"):
            has = "has" if has_output else "has no"
            raise self._wrong(f"{self.job} {report.state}, but it {has} output")
        if report.state == "failed" and report.failure is None:
            raise self._wrong(f"{self.job} failed though no task did: {report.error}")
        if report.state == "killed" and self._plan.kill_after_watches is None:
            raise self._wrong(f"{self.job} was killed, though no one asked: {report.error}")
        counted = [step.get(COUNTER_GROUP) for step in report.step_counters]
        if has_output and counted != self._tasks:
            raise self._wrong(f"{self.job} counted the tasks {counted}, not {self._tasks}")

    async def _take_output(self) -> bool:
        if f"{self._output}/{SUCCESS_FILE}" in self._ledger.files:
            return True
        try:
            parts = await self._client.parts_in(self._output)
        except NotFound:
            return False
        if len(parts) != self._parts:
            got = f"got {len(parts)} of its {self._parts} parts"
            raise self._wrong(f"a reader of {self._output} {got}, and took them for the answer")
        total = sum([await self._read(part.path) for part in parts]) % CONTENTS
        if total != sum(written.content for written in self._input) % CONTENTS:
            raise self._wrong(f"the parts of {self._output} do not add up to the job's input")
        self._ledger.promise(f"{self._output}/{SUCCESS_FILE}", [])
        return True

    async def _read(self, path: str) -> int:
        while True:
            opened = await self._client.open(path)
            [chunk] = opened.chunks
            written = Written(chunk.replica, chunk.size, int.from_bytes(chunk.digest))
            self._ledger.promise(path, [written])
            try:
                return await self._client.read(opened.status, chunk)
            except DataUnavailable:
                await self._site.timeline.sleep(WATCH_S)

    def _wrong(self, text: str) -> Violation:
        return Violation("wrong answer", text, job=self.job)
