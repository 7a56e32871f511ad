"""The scheduler's shell, beside a real NameNode. With no chunkserver, a job waits for ever."""

import asyncio

import pytest
import pytest_asyncio

from dfswire.clock import Clock
from dfswire.errors import BadRequest, NotFound, TryAgain
from dfswire.limits import MAX_MAPS, MAX_REDUCERS
from dfswire.messages.admin import PING, ReadEvents
from dfswire.messages.jobs import (
    ClaimScheduler,
    CreateJob,
    GetJobRecord,
    JobSpec,
    KillJob,
    ReleaseJob,
    SubmitJob,
    WatchJob,
)
from dfswire.messages.tasks import Step
from dfswire.rpc.network import Network
from scheduler.server import serve

pytestmark = pytest.mark.asyncio


def running_scheduler(site):
    return site.running("sched1", serve(site.home, "sched1", Clock(), Network()))


@pytest_asyncio.fixture
async def scheduler(site):
    """The task of a scheduler that is ready."""
    async with site.running_namenode(), running_scheduler(site) as task:
        await site.ask("scheduler", PING)
        yield task


async def submit(site, *steps):
    job = await site.ask("namenode", CreateJob("ann"))
    spec = JobSpec(job, "job", (), steps or (Step(1),), "/out", "ann", "python")
    await site.ask("scheduler", SubmitJob(spec))
    return job


async def ending_of(site, job):
    async with asyncio.timeout(60):
        while (state := (await site.ask("scheduler", WatchJob(job, 60))).state) == "running":
            pass
    return state


async def test_it_has_callers_wait_until_it_has_met_the_namenode(site):
    async with running_scheduler(site):
        try:
            with pytest.raises(TryAgain, match="waiting for the NameNode"):
                await site.ask("scheduler", PING, retry_s=0)
        finally:  # Its thread asks until there is a NameNode.
            async with site.running_namenode():
                assert await site.ask("scheduler", PING) == []


async def test_a_job_is_recorded_before_it_is_accepted_and_so_is_its_end(site, scheduler):
    job = await submit(site)
    assert (await site.ask("namenode", GetJobRecord(job))).report.state == "running"
    await site.ask("scheduler", KillJob(job))
    assert await ending_of(site, job) == "killed"
    assert (await site.ask("namenode", GetJobRecord(job))).report.state == "killed"


async def test_it_learns_by_itself_that_a_job_was_called_off(site, scheduler):
    job = await submit(site)
    await site.ask("namenode", ReleaseJob(job, kill=True))
    assert await ending_of(site, job) == "killed"


async def test_a_new_scheduler_resumes_the_jobs_of_the_last(site):
    async with site.running_namenode():
        async with running_scheduler(site):
            job = await submit(site)
        async with running_scheduler(site):
            await site.ask("scheduler", KillJob(job))
            assert await ending_of(site, job) == "killed"


async def test_one_that_is_superseded_stands_by_and_can_be_chosen_again(site, scheduler):
    """A claim from its own last start has come late, so no other is there to take over."""
    job = await submit(site)
    late = await site.ask("namenode", ClaimScheduler("sched1"))
    async with asyncio.timeout(60):
        while (await site.ask("scheduler", ReadEvents(0)))[0].number >> 32 <= late.epoch:
            await asyncio.sleep(0.01)
    await site.ask("scheduler", KillJob(job))
    assert await ending_of(site, job) == "killed" and not scheduler.done()


async def test_it_refuses_too_many_tasks_and_a_job_that_never_was(site, scheduler):
    for step in (Step(101, maps=MAX_MAPS), Step(MAX_REDUCERS + 1)):
        with pytest.raises(BadRequest, match="a step may have"):
            await submit(site, Step(1), step)
    with pytest.raises(NotFound, match="no job called"):
        await site.ask("scheduler", KillJob("job_0"))
