"""One run: start the cluster, let users and faults loose on it, check each step, await healing."""

import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from dfslab.sim.checks.ledger import Violation
from dfslab.sim.checks.recovery import Audit, check_deaths, unrest
from dfslab.sim.faults import Faults
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.outcome import Breach, Outcome, figures_of, story_of
from dfslab.sim.scenario import PolicyFault, Scenario
from dfslab.sim.workload.jobs import Submitter, submitters_of
from dfslab.sim.workload.users import User, users_of
from dfslab.sim.world.timeline import Process
from dfslab.sim.world.trace import Entry
from namenode.core import NameNodeCore
from scheduler.core import SchedulerCore

WARM_UP_S = 1
PATIENCE_S = 300
"""How long work may take to end, and then the cluster to heal, with 2 s for each chunk per node."""
AUDIT_EVERY_S = 2


class Glimpse(NamedTuple):
    time_s: float
    namenode: NameNodeCore | None
    """None while it is down, like the scheduler. Ask both only what changes nothing."""
    scheduler: SchedulerCore | None
    entries: list[Entry]
    """All that has happened since the last glimpse."""


@dataclass(frozen=True)
class Observer:
    see: Callable[[Glimpse], None]
    every_s: float = 1


def simulate(scenario: Scenario, observer: Observer | None = None) -> Outcome:
    """The observer has no effect on the run. Its last glimpse is of the end."""
    with closing(_Run(scenario, observer)) as run:
        return run.to_the_end()


class _Run:
    def __init__(self, scenario: Scenario, observer: Observer | None) -> None:
        self._scenario = scenario
        self._cluster = cluster = Cluster(scenario)
        self._timeline, self._entries = cluster.site.timeline, cluster.site.trace.entries
        self._director, self._saboteur = Process(self._timeline), Process(self._timeline)
        self._submitters: list[Submitter] = []
        self._clients: list[User | Submitter] = []
        self._patience_s = PATIENCE_S + 2 * scenario.chunks_at_start() / len(cluster.machines)
        self._observer = observer
        self._entries_shown = 0
        self._next_glimpse_s = 0.0

    def to_the_end(self) -> Outcome:
        cluster, breach = self._cluster, None
        cluster.start()
        self._director.spawn(self._direct())
        try:
            while not self._director.is_idle:
                self._step()
                if self._observer and self._timeline.now_s >= self._next_glimpse_s:
                    self._show(self._observer)
        except Violation as violation:
            story = story_of(violation, self._entries, cluster.ledger)
            breach = Breach(violation.kind, violation.text, self._timeline.now_s, story)
        if self._observer:
            self._show(self._observer, is_last=True)
        reports = [submitter.report for submitter in self._submitters if submitter.report]
        return Outcome(figures_of(self._scenario, cluster, reports), breach, self._entries)

    def close(self) -> None:
        for process in (self._director, self._saboteur, *(c.process for c in self._clients)):
            process.kill()
        self._cluster.close()

    def _step(self) -> None:
        try:
            self._timeline.step()
        except (Violation, PolicyFault):
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            text = f"{error!r} was raised at {place.filename}, line {place.lineno}"
            raise Violation("bug", text) from error
        if self._cluster.ledger.touched:
            self._cluster.ledger.check_what_was_touched()

    def _show(self, observer: Observer, is_last: bool = False) -> None:
        namenode, now_s = self._cluster.namenode, self._timeline.now_s
        if namenode.has_uncommitted_changes and not is_last:
            return  # In a moment they are either on disk or undone.
        news, self._entries_shown = self._entries[self._entries_shown :], len(self._entries)
        scheduler = self._cluster.scheduler.core
        namenode.show(lambda core: observer.see(Glimpse(now_s, core, scheduler, news)))
        self._next_glimpse_s = (now_s // observer.every_s + 1) * observer.every_s

    async def _direct(self) -> None:
        scenario, cluster, timeline = self._scenario, self._cluster, self._timeline
        await timeline.sleep(WARM_UP_S)
        self._submitters = submitters_of(scenario, cluster)
        self._clients = [*users_of(scenario, cluster), *self._submitters]
        faults = Faults(cluster, self._saboteur, self._clients)
        self._saboteur.spawn(faults.inject(scenario.faults))
        while not (self._saboteur.is_idle and all(c.process.is_idle for c in self._clients)):
            if timeline.now_s > self._patience_s:
                job = next((s.job for s in self._submitters if not s.process.is_idle), None)
                text = f"{job or 'the work of a user'} has not ended after {timeline.now_s:.0f} s"
                raise Violation("stuck", text, job=job)
            await timeline.sleep(1)
        await self._healing()
        if scenario.faults == "all" and cluster.ledger.trash:
            faults.fill_a_disk()
            await self._healing()
        check_deaths(cluster)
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
        core = self._cluster.namenode.core
        if core is None:
            raise RuntimeError("a fault has ended without starting the NameNode again")
        if why := unrest(self._cluster, core):
            return Violation("stuck", f"the cluster does not come to rest: {why}")
        return next(Audit(self._cluster, core).findings(), None)
