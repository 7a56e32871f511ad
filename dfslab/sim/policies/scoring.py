"""A policy's marks, from two runs for each seed: one under faults, and one on a busy cluster."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

from dfslab.sim.experiments import busy_cluster
from dfslab.sim.outcome import Breach
from dfslab.sim.scenario import Scenario
from dfslab.sim.sweep import sweep
from dfswire.messages import Message


class Score(Message, frozen=True):
    seeds: int
    violations: dict[int, Breach]
    """By seed."""
    rack_safe_share: float | None
    fullest_to_mean: float | None
    node_local_share: float | None
    cross_rack_bytes: float | None
    mean_job_s: float | None


def score(scenario: Scenario, seeds: range) -> Score:
    busy = replace(scenario, faults="none", workload="small-jobs")
    if not (scenario.nodes or scenario.racks):
        usual = busy_cluster(0)
        chunks = scenario.chunks or usual.chunks
        busy = replace(busy, nodes=usual.nodes, racks=usual.racks, chunks=chunks)
    calm = list(sweep(busy, seeds))
    outcomes = [*calm, *sweep(scenario, seeds)]
    violations = {figures.seed: violation for figures, violation, _ in outcomes if violation}
    runs = [outcome.figures for outcome in calm]
    return Score(
        len(seeds),
        dict(sorted(violations.items())),
        _mean(run.rack_safe_share for run in runs),
        _mean(run.fullest_to_mean for run in runs),
        _mean(run.node_local_share for run in runs),
        _mean(run.cross_rack_bytes for run in runs),
        _mean(run.mean_job_s for run in runs),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
