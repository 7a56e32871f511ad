"""A run: start the cluster, let users and faults loose on it, check each step, await healing.

Its outcome is figures, a trace, and, if a promise was broken, the story of how.
"""

import gc
import multiprocessing
import signal
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import field, structs

from dfslab.sim.checks.ledger import Violation
from dfslab.sim.checks.recovery import Audit, check_alarms, unrest
from dfslab.sim.consensus.elections import ElectionRun
from dfslab.sim.consensus.run import ConsensusRun
from dfslab.sim.faults import Faults
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.hosts.namenodes import NameNodeHost
from dfslab.sim.safeguards import PARTS_WITHOUT
from dfslab.sim.scenario import PolicyFault, Scenario
from dfslab.sim.story import last_lines, story_of
from dfslab.sim.workload.coder import Coder, coders_of
from dfslab.sim.workload.jobs import Submitter, submitters_of
from dfslab.sim.workload.mass_trim import copy_everywhere_and_trim
from dfslab.sim.workload.snapshots import Archivist, archivists_of
from dfslab.sim.workload.students import Students, students_of
from dfslab.sim.workload.users import User, users_of
from dfslab.sim.world.site import Site
from dfslab.sim.world.timeline import Process, Timeline
from dfslab.sim.world.trace import Entry, Fault
from dfswire.errors import BadRequest
from dfswire.events import CopyEnded
from dfswire.messages import Message
from dfswire.messages.jobs import JobReport
from dfswire.messages.namenodes import NameNodeState
from namenode.core import NameNodeCore
from scheduler.core import SchedulerCore

WARM_UP_S = 1
PATIENCE_S = 300
"""How long work may take to end, and then the cluster to heal, with 2 s for each chunk per node."""
AUDIT_EVERY_S = 2
SEEDS_TO_SEARCH = range(1, 51)
ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
"""At Python's own 700, its collector walks all the replicas of a large cluster over and over."""
NO_VIOLATION = "No violation: nothing was lost, every answer was right, and the cluster healed."


class Breach(Message, frozen=True):
    """A broken promise, with the lines of the trace that explain it."""

    kind: str
    text: str
    time_s: float
    story: list[str]

    def __str__(self) -> str:
        return str(Violation(self.kind, self.text))


class Figures(Message, frozen=True):
    """What a run measured."""

    seed: int
    nodes: int
    racks: int
    chunks: int
    """At the start."""
    virtual_s: float
    steps: int
    faults: dict[str, int]
    message_faults: dict[str, int]
    replicas_copied: int = 0
    cross_rack_bytes: int = 0
    jobs: dict[str, int] = field(default_factory=dict)
    """How many ended in each way."""
    mean_job_s: float | None = None
    longest_wait_s: float | None = None
    """From a job's submission to the start of one of its first step's map tasks."""
    node_local_share: float | None = None
    """Of the map attempts that succeeded."""
    rack_safe_share: float = 1
    """Of the files' chunks, those that were first placed on more than one rack."""
    fullest_to_mean: float = 1
    """Of the bytes on each running node at the end."""
    reached: dict[str, int] = field(default_factory=dict)
    """If the NameNodes ran alone, how often they took each of their rarer paths."""
    failover_s: float | None = None
    """If elections were staged, from a leader's crash until another had won."""
    needless_elections: int | None = None
    """If so, how many terms went by in a few seconds with no fault."""


class Outcome(NamedTuple):
    """How a run went."""

    figures: Figures
    violation: Breach | None
    trace: list[Entry]


class Glimpse(NamedTuple):
    """What an observer is shown."""

    time_s: float
    namenode: NameNodeCore | None
    """The active one's, or None if none runs. Ask both only what changes nothing."""
    scheduler: SchedulerCore | None
    entries: list[Entry]
    """All that has happened since the last glimpse."""
    members: dict[str, NameNodeState | Literal["paused", "stopped"]]
    """What each NameNode says of itself, if it can."""
    cluster: Cluster
    """Its machines, disks and ledger: the truth, which the daemons may not know yet."""
    is_last: bool = False
    violation: Violation | None = None
    """What has ended the run, if it came to harm."""


@dataclass(frozen=True)
class Observer:
    """Someone who looks at a run at regular virtual times."""

    see: Callable[[Glimpse], None]
    every_s: float = 1
    sees_each_fault: bool = False
    """Whether it is also shown the very moment of each fault."""


def simulate(scenario: Scenario, observer: Observer | None = None) -> Outcome:
    """The observer has no effect on the run. Its last glimpse is of the end."""
    if scenario.has_only_namenodes:
        if observer:
            raise BadRequest("NameNodes that run alone have no cluster to show; use --trace")
        return _simulate_namenodes(scenario)
    with _collecting_rarely(), closing(_Run(scenario, observer)) as run:
        return run.to_the_end()


def sweep(scenario: Scenario, seeds: range, processes: int = 1) -> Iterator[Outcome]:
    """In the order of the seeds, and without traces: any seed gives its own again."""
    scenarios = (replace(scenario, seed=seed) for seed in seeds)
    if (processes := min(processes, len(seeds))) == 1:
        yield from map(_without_trace, scenarios)
        return
    with multiprocessing.get_context("spawn").Pool(processes, _leave_ctrl_c_to_the_parent) as pool:
        yield from pool.imap(_without_trace, scenarios)


def first_harmful_seed(scenario: Scenario) -> int:
    """The first that comes to the harm which its missing safeguard is there to prevent, or 1."""
    harm = PARTS_WITHOUT[scenario.without].harm
    outcomes = sweep(scenario, SEEDS_TO_SEARCH)
    return next((o.figures.seed for o in outcomes if o.violation and o.violation.kind == harm), 1)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _simulate_namenodes(scenario: Scenario) -> Outcome:
    """The run is so short that its whole trace is its story."""
    run = ElectionRun(scenario) if scenario.faults == "elections" else ConsensusRun(scenario)
    with closing(run):
        site, breach = run.site, None
        timeline, entries = site.timeline, site.trace.entries
        try:
            while not run.director.is_idle:
                _step(timeline)
        except Violation as violation:
            breach = Breach(violation.kind, violation.text, timeline.now_s, last_lines(entries))
    figures = Figures(
        scenario.seed, 0, 0, 0, timeline.now_s, timeline.steps, _faults_in(site),
        dict(site.network.mishaps), reached=dict(run.watch.reached),
    )  # fmt: skip
    if isinstance(run, ElectionRun):
        figures = structs.replace(
            figures, failover_s=run.failover_s, needless_elections=run.needless_elections
        )
    return Outcome(figures, breach, entries)


def _step(timeline: Timeline) -> None:
    try:
        timeline.step()
    except (Violation, PolicyFault):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        text = f"{error!r} was raised at {place.filename}, line {place.lineno}"
        raise Violation("bug", text) from error


def _without_trace(scenario: Scenario) -> Outcome:
    return simulate(scenario)._replace(trace=[])


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class _Run:
    """One run. Its director is a coroutine too, which leads it from one phase to the next."""

    def __init__(self, scenario: Scenario, observer: Observer | None) -> None:
        self._scenario = scenario
        self._cluster = cluster = Cluster(scenario)
        self._timeline, self._entries = cluster.site.timeline, cluster.site.trace.entries
        self._director, self._saboteur = Process(self._timeline), Process(self._timeline)
        self._submitters: list[Submitter] = []
        self._clients: list[User | Submitter | Students | Archivist | Coder] = []
        self._patience_s = PATIENCE_S + 2 * scenario.chunks_at_start() / len(cluster.machines)
        self._observer = observer
        self._entries_shown = 0
        self._next_glimpse_s = 0.0

    def to_the_end(self) -> Outcome:
        cluster, observer, breach = self._cluster, self._observer, None
        cluster.start()
        self._director.spawn(self._direct())
        try:
            while not self._director.is_idle:
                entries_before = len(self._entries)
                self._step()
                if observer and self._is_due(observer, self._entries[entries_before:]):
                    self._show(observer)
            if observer:
                self._show(observer, is_last=True)
        except Violation as violation:
            story = story_of(violation, self._entries, cluster)
            breach = Breach(violation.kind, violation.text, self._timeline.now_s, story)
            if observer:
                self._show(observer, is_last=True, violation=violation)
        reports = [submitter.report for submitter in self._submitters if submitter.report]
        return Outcome(_figures_of(self._scenario, cluster, reports), breach, self._entries)

    def close(self) -> None:
        for process in (self._director, self._saboteur, *(c.process for c in self._clients)):
            process.kill()
        self._cluster.close()

    def _step(self) -> None:
        _step(self._timeline)
        if self._cluster.ledger.touched:
            self._cluster.ledger.check_what_was_touched()

    def _is_due(self, observer: Observer, news: list[Entry]) -> bool:
        if observer.sees_each_fault and any(entry.is_harm for entry in news):
            return True
        late_s = self._timeline.now_s - self._next_glimpse_s
        # It waits a little for a batch, since most are on a majority of disks in a moment.
        return late_s >= observer.every_s / 2 or (late_s >= 0 and bool(self._cluster.settled_core))

    def _show(
        self, observer: Observer, is_last: bool = False, violation: Violation | None = None
    ) -> None:
        cluster, now_s = self._cluster, self._timeline.now_s
        news, self._entries_shown = self._entries[self._entries_shown :], len(self._entries)
        scheduler = cluster.scheduler.core
        members = {name: _state_of(host) for name, host in cluster.namenodes.hosts.items()}
        glimpse = Glimpse(
            now_s, cluster.active_core, scheduler, news, members, cluster, is_last, violation
        )
        cluster.show(lambda: observer.see(glimpse))
        self._next_glimpse_s = (now_s // observer.every_s + 1) * observer.every_s

    async def _direct(self) -> None:
        scenario, cluster, timeline = self._scenario, self._cluster, self._timeline
        await timeline.sleep(WARM_UP_S)
        self._submitters = submitters_of(scenario, cluster)
        users = users_of(scenario, cluster)
        with_leases: list[User | Submitter] = [*users, *self._submitters]
        archivists = archivists_of(scenario, cluster, users)
        self._clients = [*with_leases, *students_of(scenario, cluster), *archivists]
        self._clients += (coders := coders_of(scenario, cluster))
        faults = Faults(cluster, self._saboteur, with_leases)
        self._saboteur.spawn(faults.inject(scenario.faults))
        if scenario.has_coding:
            self._saboteur.spawn(faults.rot_new_fragments())
        while not (self._saboteur.is_idle and all(c.process.is_idle for c in self._clients)):
            if timeline.now_s > self._patience_s:
                job = next((s.job for s in self._submitters if not s.process.is_idle), None)
                text = f"{job or 'the work of a user'} has not ended after {timeline.now_s:.0f} s"
                raise Violation("stuck", text, job=job)
            await timeline.sleep(1)
        await self._healing()
        # The second fire finds what repair did. It must leave room for all the copies.
        for racks_to_leave in (1, 2) if scenario.faults == "fires" else ():
            await faults.burn_the_weakest_rack(racks_to_leave)
            await self._healing()
        for coder in coders:
            await coder.read_through_rot()
            await self._healing()
        if scenario.has_mass_trim:
            await copy_everywhere_and_trim(cluster, self._healing)
        if scenario.faults == "all" and cluster.ledger.trash:
            faults.fill_a_disk()
            await self._healing()
        for archivist in archivists:
            await archivist.delete_all()
            await self._healing()
        check_alarms(cluster)
        if cluster.ledger.unsafe_deletion:
            raise cluster.ledger.unsafe_deletion

    async def _healing(self) -> None:
        timeline = self._timeline
        deadline_s = timeline.now_s + self._patience_s
        while complaint := self._complaint():
            if timeline.now_s > deadline_s:
                raise complaint
            await timeline.sleep(AUDIT_EVERY_S)

    def _complaint(self) -> Violation | None:
        if (core := self._cluster.settled_core) is None:
            return Violation("stuck", "the cluster does not come to rest: no NameNode answers")
        if why := unrest(self._cluster, core):
            return Violation("stuck", f"the cluster does not come to rest: {why}")
        return next(Audit(self._cluster, core).findings(), None)


def _state_of(host: NameNodeHost) -> NameNodeState | Literal["paused", "stopped"]:
    if host.member is None:
        return "stopped"
    return "paused" if host.process.is_paused else host.member.state()


def _figures_of(scenario: Scenario, cluster: Cluster, reports: list[JobReport]) -> Figures:
    site, happened = cluster.site, [entry.what for entry in cluster.site.trace.entries]
    times_s = [r.ended - r.started for r in reports if r.ended and r.state == "succeeded"]
    maps = [a for r in reports for a in r.attempts if a.kind == "map" and a.state == "succeeded"]
    firsts = ((r, a) for r in reports for a in r.attempts if a.attempt.endswith("-a1"))
    waits_s = [a.started - r.started for r, a in firsts if (a.step, a.kind) == (0, "map")]
    used = [m.server.core.store.inventory.used_bytes for m in site.machines.values() if m.server]
    return Figures(
        scenario.seed,
        *scenario.shape(),
        chunks=scenario.chunks_at_start(),
        virtual_s=site.timeline.now_s,
        steps=site.timeline.steps,
        faults=_faults_in(site),
        message_faults=dict(site.network.mishaps),
        replicas_copied=sum(isinstance(what, CopyEnded) and not what.error for what in happened),
        cross_rack_bytes=site.network.cross_rack_bytes,
        jobs=dict(Counter(report.state for report in reports)),
        mean_job_s=fmean(times_s) if times_s else None,
        longest_wait_s=max(waits_s, default=None),
        node_local_share=fmean(attempt.locality == "node" for attempt in maps) if maps else None,
        rack_safe_share=_rack_safe_share(cluster),
        fullest_to_mean=max(used) / fmean(used) if any(used) else 1,
    )


def _faults_in(site: Site) -> dict[str, int]:
    kinds = (entry.what.kind for entry in site.trace.entries if isinstance(entry.what, Fault))
    return dict(Counter[str](kind for kind in kinds if kind != "return"))


def _rack_safe_share(cluster: Cluster) -> float:
    ledger, machines = cluster.ledger, cluster.machines
    return fmean(
        len({machines[node].rack for node in ledger.first_on(chunk.replica)}) > 1
        for file in ledger.files.values()
        for chunk in file.chunks
    )
