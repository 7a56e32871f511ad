"""One scenario with many seeds."""

import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dfslab.sim.outcome import Outcome
from dfslab.sim.run import simulate
from dfslab.sim.scenario import Scenario
from dfswire.errors import DfsError
from scheduler.policy import DelayScheduling


def sweep(scenario: Scenario, seeds: range, processes: int = 1) -> Iterator[Outcome]:
    """In the order of the seeds, and without traces: any seed gives its own again."""
    scenarios = (replace(scenario, seed=seed) for seed in seeds)
    if (processes := min(processes, len(seeds))) == 1:
        yield from map(_without_trace, scenarios)
        return
    with multiprocessing.get_context("spawn").Pool(processes, _leave_ctrl_c_to_the_parent) as pool:
        yield from pool.imap(_without_trace, scenarios)


def _without_trace(scenario: Scenario) -> Outcome:
    return simulate(scenario)._replace(trace=[])


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


# Experiments that need more machines than a laptop can run.


class DelayRow(NamedTuple):
    wait_s: float
    node_local_share: float
    """Of the map tasks, from 0 to 1."""
    mean_job_s: float


def busy_cluster(seed: int) -> Scenario:
    """80 jobs of one to four map tasks arrive at 20 nodes, and nothing fails."""
    return Scenario(seed, nodes=20, racks=4, chunks=400, faults="none", workload="small-jobs")


def delay_scheduling(waits_s: Sequence[float], seed: int) -> list[DelayRow]:
    """One run for each wait, all with the same data and the same jobs."""
    rows = []
    for wait_s in waits_s:
        scenario = replace(busy_cluster(seed), scheduling=partial(DelayScheduling, wait_s))
        figures, violation, _ = simulate(scenario)
        if violation or figures.node_local_share is None or figures.mean_job_s is None:
            why = violation.text if violation else "no job succeeded"
            raise DfsError(f"the run with a wait of {wait_s:g} s went wrong: {why}")
        rows.append(DelayRow(wait_s, figures.node_local_share, figures.mean_job_s))
    return rows
