"""A client that runs one job over and over. Its output must be that of the undisturbed run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random, randrange

from dfslab.chaos.clients import UNAVAILABLE
from dfslab.chaos.model import Violation
from dfswire.errors import JobError
from dfswire.messages.jobs import JobReport
from mrclient import MRJob, MRStep
from mrclient.files.filesystem import FileSystem
from mrclient.jobs.generator import program_of
from mrclient.launch.data.inputs import Dfs
from mrclient.launch.runs import Observer, run_on_cluster

INPUT = "/job-input"
LINES = 20_000


class ScatterAndCount(MRJob):
    """Its first step deals words out at random, so a rerun map never repeats its output."""

    def steps(self) -> list[MRStep]:
        return [MRStep(mapper=self.scatter, reducer=self.count), MRStep(reducer=self.add_up)]

    def scatter(self, _: None, line: str) -> Iterator[tuple[int, str]]:
        self.increment_counter("chaos", "lines")
        for word in line.split():
            yield randrange(100), word

    def count(self, _: int, words: Iterable[str]) -> Iterable[tuple[str, int]]:
        return Counter(words).items()

    def add_up(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)


class JobClient(Observer):
    def __init__(self, fs: FileSystem, random: Random) -> None:
        """Make it before the attacks begin."""
        self.tally: Counter[str] = Counter()
        self._fs = fs
        self._program = program_of(ScatterAndCount(["--reducers", "8"]))
        with fs.open(INPUT, "w", chunk_size=32_000) as file:
            for _ in range(LINES):
                print(*(f"w{random.randrange(50)}" for _ in range(3)), file=file)
        self._undisturbed = self._run()

    def step(self) -> None:
        try:
            if self._run() != self._undisturbed:
                raise Violation(f"the output of {self._report.job} is not the undisturbed run's")
            self.tally["jobs"] += 1
        except UNAVAILABLE:
            self.tally["jobs refused"] += 1
        except JobError as error:
            if not any(
                cause in str(error) for cause in ("cannot read chunk", "a safe write needs")
            ):
                raise
            self.tally["jobs that failed for want of nodes"] += 1

    def ended(self, report: JobReport) -> None:
        self._report = report
        self.tally["attempts lost or failed"] += sum(
            attempt.state in ("lost", "failed") for attempt in report.attempts
        )

    def _run(self) -> list[bytes]:
        with run_on_cluster(self._program, [f"dfs://{INPUT}"], None, self, Dfs(self._fs)) as run:
            if (counted := run.report.step_counters[0]["chaos"]["lines"]) != LINES:
                raise Violation(f"{run.report.job} counted {counted} lines, not {LINES}")
            return [open_part().read() for open_part in run.parts]
