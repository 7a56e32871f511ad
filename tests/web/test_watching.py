"""The narration and the recorder, with no process running."""

import gzip
import json
import re
from base64 import b64decode
from types import SimpleNamespace

import pytest

from dfslab.sim.run import simulate
from dfslab.sim.scenario import Scenario
from dfslab.web.replay import recorder
from dfslab.web.replay.simulation import simulate_onto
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


def test_a_recording_is_bounded_complete_and_leaves_the_run_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_FRAMES", 20)
    scenario, file = Scenario(1, faults="rack-loss"), tmp_path / "replay.html"
    assert simulate_onto(file, scenario) == simulate(scenario)
    packed = re.search(r'id="recording">(.*?)<', file.read_text("utf-8"))[1]
    recording = json.loads(gzip.decompress(b64decode(packed)))
    assert 10 <= len(recording["frames"]) <= 20
    last = recording["frames"][-1]
    assert last["verdict"]["headline"] == "The data is safe"
    assert [node["state"] for node in last["nodes"]].count("dead") == 2
    assert sorted(each["role"] for each in last["namenodes"]) == ["active", "standby", "standby"]
    assert last["time"] >= recording["lines"][-1]["time"]
    assert {"Remark", "CopyOrdered"} < {line["kind"] for line in recording["lines"]}
    assert {question.split()[0] for question in recording["answers"]} >= {"folder", "file", "jobs"}


@pytest.mark.full
def test_a_wrong_clock_does_not_stretch_a_recording(tmp_path):
    def has_a_misdated_event(scenario):
        trace = simulate(scenario).trace
        wrong, right = [n for n, entry in enumerate(trace) if "NameNode's clock" in str(entry)]
        return any(isinstance(entry.what, WriteEnded) for entry in trace[wrong:right])

    scenario = next(filter(has_a_misdated_event, map(Scenario, range(1, 50))))
    outcome = simulate_onto(file := tmp_path / "replay.html", scenario)
    packed = re.search(r'id="recording">(.*?)<', file.read_text("utf-8"))[1]
    times = [line["time"] for line in json.loads(gzip.decompress(b64decode(packed)))["lines"]]
    assert max(times) - min(times) <= outcome.figures.virtual_s
