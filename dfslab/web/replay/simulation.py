"""Recording a simulation: its faults become the steps, and the checker's verdict the last one."""

from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from dfslab.sim.checks.ledger import Violation
from dfslab.sim.run import NO_VIOLATION, WARM_UP_S, Glimpse, Observer, Outcome, simulate
from dfslab.sim.safeguards import PARTS_WITHOUT
from dfslab.sim.scenario import Scenario
from dfslab.sim.world.timeline import START_WALL_S
from dfslab.sim.world.trace import Entry, Fault
from dfslab.web.replay.page import save_replay
from dfslab.web.replay.recorder import EVERY_S, Focus, Recorder, Step, step_of_all
from dfslab.web.replay.simulated_source import SimulatedSource
from dfslab.web.views.verdict import Tone, Verdict
from dfswire.text import count_of, printable

FIRST_FILE = "/data/1"
"""Every run has it. It is lit if no other file comes to harm."""


def simulate_onto(page: Path, scenario: Scenario) -> Outcome:
    """Like `simulate`, and with the same outcome, but it also writes a replay."""
    scribe = _Scribe(scenario)
    outcome = simulate(scenario, Observer(scribe.see, EVERY_S, sees_each_fault=True))
    without = f", without {scenario.without}" if scenario.without else ""
    save_replay(scribe.recorder.recording(f"seed {scenario.seed}{without}", scribe.file), page)
    return outcome


class _Scribe:
    """Makes steps of the glimpses of a run."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._source = SimulatedSource(scenario.settings())
        self._has_begun = False
        self.recorder = Recorder(self._source)
        self.file = FIRST_FILE

    def see(self, glimpse: Glimpse) -> None:
        self._source.advance(glimpse)
        if not self._has_begun:
            if glimpse.time_s < WARM_UP_S - EVERY_S and not glimpse.is_last:
                return
            self._has_begun = True
            self.recorder.tell(self._opening())
        for step in self._steps_of(glimpse.entries):
            self.recorder.announce(step)
        if glimpse.violation:
            self._end_in_harm(glimpse, glimpse.violation)
        elif glimpse.is_last:
            self.recorder.end(Step("good", NO_VIOLATION))
        elif any(isinstance(entry.what, Fault) for entry in glimpse.entries):
            self.recorder.tell()
        else:
            self.recorder.look()

    def _opening(self) -> Step:
        scenario = self._scenario
        nodes, racks = scenario.shape()
        shape = f"{count_of(nodes, 'node')} on {count_of(racks, 'rack')}"
        chunks = count_of(scenario.chunks_at_start(), "chunk")
        missing = f"One safeguard is taken away: {scenario.without}." if scenario.without else ""
        return Step("plain", f"Seed {scenario.seed}: {shape}, {chunks} at the start.", missing)

    def _steps_of(self, entries: list[Entry]) -> list[Step]:
        """Each fault is a step. What returns from one within the same glimpse shares a step."""
        steps = []
        faults = [(entry, entry.what) for entry in entries if isinstance(entry.what, Fault)]
        for entry, fault in faults:
            tone: Tone = "bad" if entry.is_harm else "good"
            self.recorder.remark(START_WALL_S + entry.time_s, tone, fault.text, fault.targets)
        for is_harm, run in groupby(faults, key=lambda each: each[0].is_harm):
            if is_harm:
                steps += [Step("bad", fault.text, focus=self._focus_of(fault)) for _, fault in run]
            else:
                steps.append(step_of_all("good", [fault.text for _, fault in run], Focus()))
        return steps

    def _focus_of(self, fault: Fault) -> Focus:
        cluster = self._source.glimpse.cluster
        is_one_node = len(fault.targets) == 1 and fault.targets[0] in cluster.machines
        focus = Focus(node=fault.targets[0] if is_one_node else "")
        promised = cluster.ledger.file_with(fault.chunk) if fault.chunk else None
        return focus.on_file(promised[0]) if promised else focus

    def _end_in_harm(self, glimpse: Glimpse, violation: Violation) -> None:
        focus, detail = Focus(), printable(violation.text)
        if violation.chunk and (promised := glimpse.cluster.ledger.file_with(violation.chunk)):
            path, file = promised
            self._source.vouch_for(path, file)
            place = [written.replica.chunk for written in file.chunks].index(violation.chunk)
            offset = sum(written.size for written in file.chunks[:place])
            focus = replace(focus.on_file(path), chunk=str(offset))
            detail += f". That is chunk {place + 1} of the file."
        elif violation.job:
            focus = Focus("jobs", job=violation.job)
        elif violation.path:
            focus = focus.on_file(violation.path)
        self.file = focus.file or FIRST_FILE
        banner = Verdict("bad", violation.kind.capitalize(), detail)
        lesson = PARTS_WITHOUT[self._scenario.without].lesson
        self.recorder.end(Step("bad", str(violation), lesson, focus), banner)
