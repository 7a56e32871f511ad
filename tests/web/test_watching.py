"""The narration and the recorder, with no process running."""

from types import SimpleNamespace

import pytest

from dfslab.web.views.jobs import job_list
from dfslab.web.views.narration import Narrator
from dfswire.clock import Clock
from dfswire.errors import NotRunning
from dfswire.events import Withheld, WriteEnded
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.jobs import GetWaitingJobs, JobSummary, ListJobs
from scheduler.core import RecentEvents


class OnlyALog(RecentEvents):
    def ask(self, daemon, request):
        if daemon != "namenode":
            raise NotRunning(daemon)
        return self.page_after(request.after)


@pytest.mark.parametrize("count", [3, PAGE_ITEMS, PAGE_ITEMS + 7, 2 * PAGE_ITEMS + 7])
def test_narration_repeats_nothing_and_owns_up_to_what_it_skips(count):
    narrator = Narrator(log := OnlyALog(Clock(), 0, {}))
    assert narrator.poll() == []
    for number in range(count):
        log.emit(WriteEnded(f"/{number}", True, ""))
    lines = narrator.poll()
    paths = [line.path for line in lines if line.path]
    assert len(paths) == len(set(paths)) == min(count, 2 * PAGE_ITEMS)
    gaps = [line.text.split()[0] for line in lines if line.kind == "Gap"]
    assert gaps == ["7"] * (count > 2 * PAGE_ITEMS)
    assert narrator.poll() == []


def test_what_is_withheld_is_not_narrated():
    narrator = Narrator(log := OnlyALog(Clock(), 0, {}))
    log.now = lambda: 0
    narrator.poll()
    for _ in range(2 * PAGE_ITEMS + 1):
        log.emit(Withheld())
    assert [line.kind for line in narrator.poll()] == ["Gap"]


def test_the_list_of_jobs_says_which_wait_and_for_what():
    listed = [JobSummary(job, "Job", "running", 0, None, "ada") for job in ("old", "new")]
    answers = {ListJobs: listed, GetWaitingJobs: {"new": "a slot"}}
    source = SimpleNamespace(ask=lambda daemon, request: answers[type(request)])
    assert [(j.job, j.waiting_for) for j in job_list(source)] == [("new", "a slot"), ("old", "")]
