"""What a replay holds: its steps, their pictures and its verdict."""

import gzip
import json
import re
from base64 import b64decode
from functools import partial
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from dfscli.commands.lab.sim import sim
from dfslab.drills.narrator import Line
from dfslab.drills.parser import parse_drill
from dfslab.drills.runner import run_drill
from dfslab.local.folder import new_settings
from dfslab.sim.run import first_harmful_seed, simulate
from dfslab.sim.scenario import Scenario
from dfslab.web.replay import recorder
from dfslab.web.replay.drill import _Scribe, recording_drill
from dfslab.web.replay.simulation import simulate_onto
from dfswire.events import WriteEnded

SMALL = """
title = "t"
[cluster]
racks = 2
nodes_per_rack = 1
replication = 2
timers = { heartbeat_s = 0.2, stale_s = 1, dead_s = 2 }
[[step]]
put = "/data"
size = "1K"
"""


class Replay:
    def __init__(self, file):
        packed = re.search(r'id="recording">(.*?)<', file.read_text("utf-8"))[1]
        vars(self).update(json.loads(gzip.decompress(b64decode(packed))))

    def step(self, words):
        return next(step for step in self.steps if words in step["text"])

    def frame(self, step):
        [frame] = [frame for frame in self.frames if frame["time"] == step["time"]]
        return frame

    def processes(self, step):
        return {node["name"]: node["process"] for node in self.frame(step)["nodes"]}

    def chunks(self, step):
        """Of the file that the step lights up."""
        changes = self.answers[f"file {step['focus']['file']}"]
        return [answer for time, answer in changes if time <= step["time"]][-1]["chunks"]


def test_thinning_spares_the_steps_and_recording_leaves_the_run_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_FRAMES", 16)
    scenario, file = Scenario(1, faults="rack-loss"), tmp_path / "replay.html"
    outcome = simulate_onto(file, scenario)
    assert outcome == simulate(scenario)
    replay = Replay(file)
    assert 6 <= len(replay.frames) - len(replay.steps) <= 16
    assert all(map(replay.frame, replay.steps))

    [fire] = [entry for entry in outcome.trace if entry.is_harm]
    step = replay.step("a fire destroys")
    assert step["time"] - replay.began == pytest.approx(fire.time_s, abs=1e-3)
    burnt = {name for name, state in replay.processes(step).items() if state == "wiped"}
    assert burnt == set(fire.what.targets)

    last = replay.frame(replay.steps[-1])
    assert last is replay.frames[-1] and last["time"] >= replay.lines[-1]["time"]
    assert (replay.steps[-1]["tone"], last["verdict"]["headline"]) == ("good", "The data is safe")
    assert [node["state"] for node in last["nodes"]].count("dead") == 2
    assert sorted(each["role"] for each in last["namenodes"]) == ["active", "standby", "standby"]
    assert {"Remark", "CopyOrdered"} < {line["kind"] for line in replay.lines}
    assert {question.split()[0] for question in replay.answers} >= {"folder", "file", "jobs"}


@pytest.mark.full
@pytest.mark.parametrize("without", [None, "fsync", "safe-mode", "atomic-commit"])
def test_a_simulation_ends_on_the_verdict_that_the_command_prints(tmp_path, without):
    """These harm a chunk while all is dark, a reader of a chunk, and a reader of a job."""
    seed = first_harmful_seed(Scenario(1, without=without)) if without else 1
    options = [f"--seed={seed}", f"--html={tmp_path / 'r.html'}"]
    result = CliRunner().invoke(sim, [*options, f"--without={without}"] if without else options)
    replay = Replay(tmp_path / "r.html")
    last = replay.steps[-1]
    assert f"{last['text']}\n" in result.stdout
    banner = replay.frame(last)["verdict"]
    expected = (1, "bad", "bad") if without else (0, "good", "good")
    assert (result.exit_code, last["tone"], banner["tone"]) == expected
    if last["text"].startswith("DATA LOST"):  # Without fsync, no NameNode is left to ask.
        [lost] = [chunk for chunk in replay.chunks(last) if last["text"].endswith(chunk["name"])]
        assert lost["good"] == "0" and set(lost["holders"].values()) <= {"dead", "damaged"}
        assert str(lost["offset"]) == last["focus"]["chunk"]


@pytest.mark.full
def test_a_wrong_clock_does_not_stretch_a_recording(tmp_path):
    def has_a_misdated_event(scenario):
        trace = simulate(scenario).trace
        wrong, right = [n for n, entry in enumerate(trace) if "NameNode's clock" in str(entry)]
        return any(isinstance(entry.what, WriteEnded) for entry in trace[wrong:right])

    scenario = next(filter(has_a_misdated_event, map(Scenario, range(1, 50))))
    outcome = simulate_onto(file := tmp_path / "replay.html", scenario)
    times = [line["time"] for line in Replay(file).lines]
    assert max(times) - min(times) <= outcome.figures.virtual_s + 0.001


def drill_of(*steps):
    return parse_drill(SMALL + "".join(f"[[step]]\n{step}\n" for step in steps), "test")


@pytest.mark.parametrize(("victim", "view"), [("sched1", "jobs"), ("r1n1", "cluster")])
def test_a_schedulers_death_is_shown_on_its_jobs_timeline(victim, view):
    run, kill = 'run = "/data"\noutput = "/out"', f'kill = "{victim}"'
    _, run, kill, _ = drill_of(run, kill, 'expect.intact = "/data"').steps
    scribe = _Scribe(told := Mock(), new_settings(), "t")
    scribe.began(run, [])
    scribe.began(kill, [victim])
    scribe.narrated(Line("fault", "kill -9", 0, 0))
    assert told.announce.call_args.args[0].focus.view == view


def record(file, *steps, predict=None):
    drill = drill_of(*steps)
    return run_drill(drill, print, predict, partial(recording_drill, title="t", page=file))


@pytest.mark.full
def test_an_election_is_told_in_steps_and_a_failed_drill_ends_on_its_failure(tmp_path):
    kill = 'say = "Now {old} goes."\nask = "Who follows?"\nkill = "active"\nas = "old"'
    steps = kill, 'expect.replaced = "old"', 'expect.intact = "/data"', 'expect.absent = "/data"'
    verdict = record(file := tmp_path / "replay.html", *steps)
    replay, [old] = Replay(file), verdict.strikes[0].victims
    story = [replay.step(words) for words in ("goes.", "kill -9", "is elected", "in place of")]
    assert story == sorted(story, key=replay.steps.index)
    before, killed, elected, _ = (
        {each["name"]: each for each in replay.frame(step)["namenodes"]} for step in story
    )
    winner = story[2]["text"].split()[0]
    assert story[0]["comment"] == "Who follows?" and before[old]["role"] == "active"
    assert killed[old]["process"] == "stopped"
    assert elected[winner]["role"] == "active"
    assert elected[winner]["claim"]["term"] > before[old]["claim"]["term"]

    last = replay.steps[-1]
    assert (last["tone"], last["text"], last["comment"]) == ("bad", str(verdict), verdict.failure)
    assert "FAILED" in last["text"] and replay.frame(last)["verdict"]["tone"] == "bad"


@pytest.mark.full
def test_an_interrupted_drill_claims_no_verdict(tmp_path):
    def interrupt(question):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        steps = 'kill = "r1n1"', 'expect.dead = "r1n1"'
        record(file := tmp_path / "replay.html", *steps, predict=interrupt)
    *_, put, last = Replay(file).steps
    assert "put /data" in put["text"] and last["text"].startswith("No verdict")
