"""What experiments share: running a job whose time counts only if its answer is right, and the
`Result` from which both the table and the plot are made.
"""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from dfslab.drills.workload.job import answer_in
from dfswire.errors import JobError
from dfswire.messages import Message
from dfswire.messages.jobs import JobReport
from mrclient.engine.program import Program
from mrclient.files.filesystem import FileSystem
from mrclient.submit.cluster import run_on_cluster
from mrclient.submit.inputs import Dfs
from mrclient.submit.progress import Observer

INPUT, OUTPUT = "/input", "/output"


class Measure(NamedTuple):
    name: str
    """With its unit."""
    decimals: int
    is_plotted: bool = True


class Trial(Message, frozen=True):
    """One run."""

    condition: str
    variant: str
    values: dict[str, float]
    """By the name of the measure."""


class Result(NamedTuple):
    title: str
    setup: str
    condition_name: str
    variant_name: str
    """Empty if there is only one variant."""
    measures: tuple[Measure, ...]
    trials: list[Trial]
    finding: str = ""

    @property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(trial.condition for trial in self.trials))

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(trial.variant for trial in self.trials))

    def values(self, condition: str, variant: str, measure: Measure) -> list[float]:
        trials = (t for t in self.trials if (t.condition, t.variant) == (condition, variant))
        return [trial.values[measure.name] for trial in trials]

    def median(self, condition: str, variant: str, measure: Measure) -> float:
        return median(self.values(condition, variant, measure))

    def rows(self) -> Iterator[list[str]]:
        """The median of each measure, with the least and the most if they differ."""
        for condition in self.conditions:
            for variant in self.variants:
                cells = [_cell(self.values(condition, variant, m), m) for m in self.measures]
                yield [condition, *[variant] * bool(self.variant_name), *cells]


def _cell(values: list[float], measure: Measure) -> str:
    least, middle, most = (f"{f(values):.{measure.decimals}f}" for f in (min, median, max))
    return middle if least == most else f"{middle} ({least}-{most})"


def longer_or_shorter(time_s: float, than_s: float) -> str:
    return f"{abs(time_s / than_s - 1):.0%} {'longer' if time_s >= than_s else 'less time'}"


def run_checked(fs: FileSystem, program: Program, answer: list[bytes]) -> JobReport:
    with run_on_cluster(program, [f"dfs://{INPUT}"], OUTPUT, Observer(), Dfs(fs)) as run:
        if answer_in(fs, OUTPUT) != answer:
            raise JobError(f"{run.report.job} gave a wrong answer")
    fs.remove(OUTPUT, recursive=True, skip_trash=True)  # Ours, and on a temporary cluster.
    return run.report


def duration_s(report: JobReport) -> float:
    return (report.ended or report.started) - report.started
