"""Recording a simulation: the dashboard's questions go straight to the two cores."""

from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from dfslab.sim.run import Glimpse, Observer, Outcome, simulate
from dfslab.sim.scenario import Scenario
from dfslab.sim.world.timeline import START_WALL_S
from dfslab.sim.world.trace import Fault
from dfslab.web.replay.recorder import EVERY_S, Recorder, save_replay
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.cluster.settings import Settings
from dfswire.errors import NotRunning
from dfswire.events import LoggedEvent
from dfswire.messages import Reply, Request
from dfswire.messages.accounts import ADMINISTRATOR
from dfswire.messages.admin import ReadEvents
from dfswire.messages.jobs import GetJobReport, GetWaitingJobs, WatchJob
from dfswire.messages.namenodes import GetNameNodeState, NameNodeState
from dfswire.messages.workers import GetSlots
from scheduler.core import SchedulerCore


def simulate_onto(page: Path, scenario: Scenario) -> Outcome:
    """Like `simulate`, and with the same outcome, but it also writes a replay."""
    source = _Cores(scenario.settings())
    recorder = Recorder(source)

    def see(glimpse: Glimpse) -> None:
        # Each period has one glimpse, except that the end of the run gets one more.
        is_last = glimpse.time_s // EVERY_S == source.glimpse.time_s // EVERY_S
        source.glimpse = glimpse
        for entry in glimpse.entries:
            if isinstance(fault := entry.what, Fault):
                time = START_WALL_S + entry.time_s
                is_harm = fault.kind != "return"
                recorder.remark(time, "bad" if is_harm else "good", fault.text, fault.targets)
        recorder.look(is_last)

    outcome = simulate(scenario, Observer(see, EVERY_S))
    if breach := outcome.violation:
        recorder.remark(source.now(), "bad", f"{breach.kind.upper()}: {breach.text}")
    without = f", without {scenario.without}" if scenario.without else ""
    save_replay(recorder.recording(f"seed {scenario.seed}{without}"), page)
    return outcome


class _Cores:
    """The `ClusterSource` of a simulation, as it stood at the latest glimpse."""

    def __init__(self, settings: Settings) -> None:
        self.glimpse = Glimpse(-EVERY_S, None, None, [], {})
        self._settings = settings

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        namenode, scheduler = self.glimpse.namenode, self.glimpse.scheduler
        if daemon == NAMENODE and namenode and isinstance(request, ReadEvents):
            return cast(Reply, list(map(self._dated_in_the_run, namenode.handle(request))))
        if daemon == NAMENODE and isinstance(request, GetNameNodeState) and self._states():
            newest = max(self._states(), key=lambda state: (state.role == "leader", state.office))
            return cast(Reply, newest)
        if isinstance(state := self.glimpse.members.get(daemon), NameNodeState):
            return cast(Reply, state)
        if daemon == NAMENODE and namenode:
            return namenode.handle(request, "")
        if daemon == SCHEDULER and scheduler:
            return cast(Reply, _answer_of(scheduler, request))
        raise NotRunning(f"{daemon} is down")

    def process(self, daemon: str) -> str:
        if state := self.glimpse.members.get(daemon):
            return state if isinstance(state, str) else "running"
        if daemon == NAMENODE and self._states():
            return "running"
        cores = {NAMENODE: self.glimpse.namenode, SCHEDULER: self.glimpse.scheduler}
        if daemon not in cores:
            return ""  # A modelled node has no process. What befalls it is told in remarks.
        return "running" if cores[daemon] else "stopped"

    def settings(self) -> Settings:
        return self._settings

    def now(self) -> float:
        return START_WALL_S + self.glimpse.time_s

    def _states(self) -> list[NameNodeState]:
        return [state for state in self.glimpse.members.values() if not isinstance(state, str)]

    def _dated_in_the_run(self, logged: LoggedEvent) -> LoggedEvent:
        """The NameNode's clock may have been wrong by a year, which the slider must not span."""
        is_right = START_WALL_S <= logged.time <= self.now()
        return logged if is_right else replace(logged, time=self.now())


def _answer_of(core: SchedulerCore, request: Request[Any]) -> object:
    match request:
        case GetWaitingJobs():
            return core.waiting_jobs(ADMINISTRATOR)
        case GetSlots():
            return core.slots()
        case ReadEvents(after):
            return core.events.page_after(after)
        case GetJobReport(job) if job in core.jobs:
            return core.jobs[job].report()
        case WatchJob(job) if job in core.jobs:
            return core.progress(core.jobs[job])
    raise NotRunning("the scheduler is not running this job")
