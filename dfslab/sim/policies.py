"""Scoring policies. A learner's is wrapped, so that its mistakes are named before they harm."""

import runpy
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from dfslab.sim.run import Breach, simulate, sweep
from dfslab.sim.scenario import PolicyFault, Scenario
from dfswire.errors import DfsError
from dfswire.messages import Message
from namenode.chunks.placement import Candidate, Choice, PlacementPolicy
from scheduler.policy import Assignment, DelayScheduling, TaskPolicy, WaitingJob, Worker

MODULE_NAME = "learners_policy"


def load_placement(path: Path) -> Callable[[], PlacementPolicy]:
    policy_type = _policy_type_in(path)
    return lambda: _CheckedPlacement(path, policy_type)


def load_scheduling(path: Path) -> Callable[[], TaskPolicy]:
    policy_type = _policy_type_in(path)
    return lambda: _CheckedScheduling(path, policy_type)


def _policy_type_in(path: Path) -> type:
    with _blaming(path, "loading it"):
        defined = runpy.run_path(str(path), run_name=MODULE_NAME).values()
    classes = (c for c in defined if isinstance(c, type) and c.__module__ == MODULE_NAME)
    found = [policy_type for policy_type in classes if hasattr(policy_type, "choose")]
    if len(found) != 1:
        raise PolicyFault(f"{path} must define one class with a `choose` method, not {len(found)}")
    return found[0]


@contextmanager
def _blaming(path: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        place = f"{path}, line {frames[-1].lineno}" if frames else path
        raise PolicyFault(f"{place}: {doing} raised {type(error).__name__}: {error}") from None


class _Checked:
    """A learner's policy, whose errors are blamed on its file and line."""

    def __init__(self, path: Path, policy_type: type) -> None:
        self._path = path
        with _blaming(path, f"{policy_type.__name__}()"):
            self._policy = policy_type()

    def _ask(self, *arguments: object) -> Any:
        with _blaming(self._path, "choose()"):
            return self._policy.choose(*arguments)

    def _wrong(self, what: str) -> PolicyFault:
        return PolicyFault(f"{self._path}: choose() returned {what}")


class _CheckedPlacement(_Checked):
    """A placement policy whose every choice is checked against the contract."""

    def choose(
        self,
        candidates: Sequence[Candidate],
        holders: Sequence[Candidate],
        writer: str | None,
        random: Random,
    ) -> Choice:
        choice = self._ask(list(candidates), list(holders), writer, random)
        if not isinstance(choice, Choice) or not isinstance(choice.reason, str):
            raise self._wrong(f"{_brief(choice)}, where Choice(node, reason) is wanted")
        if choice.node in holders:
            raise self._wrong(f"{_brief(choice.node)}, which holds the chunk already")
        if choice.node not in candidates:
            raise self._wrong(f"{_brief(choice.node)}, which is not one of the candidates")
        return choice


class _CheckedScheduling(_Checked):
    """A scheduling policy whose every choice is checked against the contract."""

    def choose(self, workers: Sequence[Worker], jobs: Sequence[WaitingJob]) -> Assignment | None:
        choice = self._ask(list(workers), list(jobs))
        if choice is None:
            return None
        if not isinstance(choice, Assignment) or not isinstance(choice.reason, str):
            wanted = "Assignment(task, worker, reason) or None"
            raise self._wrong(f"{_brief(choice)}, where {wanted} is wanted")
        if choice.worker not in workers:
            raise self._wrong(f"{_brief(choice.worker)}, which is not one of the workers")
        if not choice.worker.free_slots:
            raise self._wrong(f"{_brief(choice.worker)}, which has no free slot")
        if not any(choice.task in (*job.retries, *job.fresh.everywhere()) for job in jobs):
            raise self._wrong("a task that is not waiting")
        return choice


def _brief(value: object) -> str:
    if hasattr(value, "rack") and hasattr(value, "name"):
        return f"the node {value.name}"
    return repr(value) if len(repr(value)) < 40 else f"a {type(value).__name__}"


class Score(Message, frozen=True):
    """A policy's marks, from two runs of each seed: one under faults, one on a busy cluster."""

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


class DelayRow(NamedTuple):
    """What one wait for locality gave."""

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
