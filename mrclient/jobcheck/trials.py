"""Trials: a job run in one of the many ways that a cluster is free to run it.

Two kinds of trial do what a cluster cannot, and let the tasks share state. If that gives another
answer than separate tasks do, the variables that changed on the way are to blame. A cache changes
no answer, and passes.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass
from itertools import chain, groupby
from math import ceil
from random import Random
from typing import Any, Literal, Self

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.text import count_of
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.program import Program
from mrclient.engine.shuffle.records import Batch, Record
from mrclient.jobcheck.rehearsal import Excerpt, Rehearsal, Result
from mrclient.jobs.plan import MAPS, REDUCERS
from mrclient.jobs.program import GeneratorProgram
from mrclient.jobs.variables import changed_since, fingerprints, variables_of

Outcome = list[bytes] | JobError
"""The lines of the output, or why there are none."""
Phase = tuple[int, str]
"""The maps or the reducers of one step."""


@dataclass(frozen=True)
class Trial:
    """One way to divide a job's work among tasks."""

    splits: int = 1
    reducers: int = 1
    values: Literal["as emitted", "reversed", "shuffled"] = "as emitted"
    combiner: bool = True

    def describe(self, beside: "Trial") -> str:
        """What sets it apart from another trial."""
        parts = [
            count_of(self.splits, "split") * (max(self.splits, beside.splits) > 1),
            count_of(self.reducers, "reducer") * (self.reducers != beside.reducers),
            f"values {self.values}" * (self.values != beside.values),
            f"{'with' if self.combiner else 'no'} combiner" * (self.combiner != beside.combiner),
        ]
        return ", ".join(filter(None, parts))


def asks_for_one(program: Program, step: int, setting: str) -> bool:
    """A step that says it needs one reducer, or one map, is right to count on it."""
    return program.settings[step].get(setting, "").strip() == "1"


class Arranged(Rehearsal):
    """The job, divided among tasks as a trial says."""

    def __init__(self, program: Program, trial: Trial) -> None:
        super().__init__(program)
        self.uses_combiner = trial.combiner
        self._trial = trial
        steps = []
        for number, step in enumerate(program.steps):
            keeps_one = asks_for_one(program, number, REDUCERS)
            reducers = min(step.reducers, 1) * (1 if keeps_one else trial.reducers)
            is_cut = step.reads_step is not None and not asks_for_one(program, number, MAPS)
            maps = min(trial.splits, 2) if is_cut else None  # The excerpt comes cut already.
            steps.append(replace(step, reducers=reducers, maps=maps, max_split_bytes=None))
        self.steps = tuple(steps)

    def outcome(self, excerpt: Excerpt) -> Outcome:
        splits = 1 if asks_for_one(self, 0, MAPS) else self._trial.splits
        chunks_per_file = max(ceil(splits / max(len(excerpt.files), 1)), min(splits, 2))
        logging.disable()  # What the job logs or prints would come dozens of times over.
        try:
            with open(os.devnull, "w", errors="ignore") as nowhere, redirect_stderr(nowhere):
                return self.run(excerpt, chunks_per_file)
        except JobError as error:
            return error
        finally:
            logging.disable(logging.NOTSET)

    def run_in_task(self, attempt: TaskAttempt, work: Callable[[Self], Result]) -> Result:
        attempt.may_rerun_commands = True
        return super().run_in_task(attempt, work)

    def reduce(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        if self._trial.values != "as emitted":
            batches = self._reordered(attempt, batches)
        return super().reduce(attempt, batches)

    def _reordered(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> list[Batch]:
        """Only records that tie change places, so an order that the job asked for is kept."""
        sort_key, chance = self.ordering(attempt.task.step).sort_key, Random(0)
        records: list[Record] = []
        for _, group in groupby(chain.from_iterable(batches), lambda r: (r[0], sort_key(r))):
            tied = list(group)
            is_reversed = self._trial.values == "reversed"
            records += tied[::-1] if is_reversed else chance.sample(tied, len(tied))
        return [Batch.of(records)] if records else []


class SharedVariables(Arranged):
    """A trial in which all tasks use the same modules and classes, as they do inline."""

    def __init__(self, program: GeneratorProgram, trial: Trial) -> None:
        super().__init__(program, trial)
        self.changed: set[str] = set()
        if self._recipe is not None:
            self._program = program = program.with_own_variables()
        self._recipe, self._job_class = None, program.job_class

    def run_in_task(self, attempt: TaskAttempt, work: Callable[[Self], Result]) -> Result:
        before = fingerprints(variables_of(self._job_class))
        try:
            return super().run_in_task(attempt, work)
        finally:
            # A task may have imported a module, whose functions are new but are no state.
            now = variables_of(self._job_class).items()
            state = {name: value for name, value in now if name in before or not callable(value)}
            self.changed |= changed_since(before, state)


class SharedAttribute(Arranged):
    """A trial in which one attribute of `self` is handed on, as an earlier phase left it."""

    def __init__(
        self,
        program: GeneratorProgram,
        trial: Trial,
        name: str = "",
        setters: Collection[Phase] = (),
    ) -> None:
        super().__init__(program, trial)
        self.setters: dict[str, set[Phase]] = defaultdict(set)
        """For each attribute, the phases that change it. There it rightly starts afresh."""
        self._name, self._setters = name, setters
        self._left: dict[str, Any] = {}

    def run_in_task(self, attempt: TaskAttempt, work: Callable[[Self], Result]) -> Result:
        phase, instances = (attempt.task.step, attempt.task.kind), []

        def note(job: object) -> None:
            if phase not in self._setters:
                vars(job).update(self._left)
            instances.append((job, fingerprints(vars(job))))

        attempt.on_job_instance = note
        try:
            return super().run_in_task(attempt, work)
        finally:
            for job, before in instances:
                for name in changed_since(before, vars(job)):
                    self.setters[name].add(phase)
                    if name == self._name:
                        self._left[name] = vars(job)[name]
