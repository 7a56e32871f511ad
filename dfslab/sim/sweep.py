"""One scenario with many seeds."""

import multiprocessing
import signal
from collections.abc import Iterator
from dataclasses import replace

from dfslab.sim.outcome import Outcome
from dfslab.sim.run import simulate
from dfslab.sim.scenario import Scenario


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
