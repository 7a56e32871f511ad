"""A rehearsal: a job run in this process on an excerpt of its input, where it can be watched."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from rich.cells import cell_len, set_cell_size

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile, Piece
from dfswire.text import MIB, count_of, format_size, printable
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.input.compression import format_of
from mrclient.engine.input.lines import LineBlock, read_blocks
from mrclient.engine.input.splits import SizedFiles
from mrclient.engine.program import Program
from mrclient.engine.shuffle.records import Batch, Ordering
from mrclient.jobs.program import GeneratorProgram
from mrclient.submit.committer import LocalCommitter, scratch_folder
from mrclient.submit.inline import run_inline
from mrclient.submit.inputs import Opener
from mrclient.terminal import json_as_text

MAX_FILES = 20
BYTES_PER_LINE = 2000
"""Input whose lines are longer than this, on average, gives fewer of them."""
MAX_PIPE_BYTES = 16 * MIB

Result = TypeVar("Result")


@dataclass(frozen=True)
class Excerpt:
    """A little of a job's input: enough lines to learn from, under the input's own file names."""

    files: list[tuple[str, list[bytes]]]
    """Each file's name, and lines of it with their breaks, or records with their delimiters."""
    is_whole: bool
    has_gaps: bool
    input_bytes: int
    unit: str = "line"

    def describe(self) -> str:
        lines = count_of(sum(len(lines) for _, lines in self.files), self.unit)
        if self.is_whole:
            return f"all of the input ({lines})"
        size = format_size(self.input_bytes)
        if self.has_gaps:
            return f"a sample of {lines} from across the input ({size})"
        return f"only the start of the input: {lines} of {size}"

    def sized_files(self, chunks_per_file: int = 1) -> SizedFiles:
        """Chunks end where lines do, so none of them makes a split with nothing in it."""
        files = []
        for number, (name, lines) in enumerate(self.files):
            edges = {len(lines) * n // chunks_per_file for n in range(chunks_per_file + 1)}
            sizes = [sum(map(len, lines[start:end])) for start, end in pairwise(sorted(edges))]
            files.append((InputFile(name, str(number), sum(sizes), is_decompressed=True), sizes))
        return files

    def open(self, file: InputFile) -> BinaryIO:
        return BytesIO(b"".join(self.files[int(file.path)][1]))


def take_excerpt(
    files: Sequence[InputFile],
    open_input: Opener,
    max_lines: int,
    stretches: int = 1,
    delimiter: bytes = b"",
) -> Excerpt:
    """Input that is too long gives that many stretches of each file, the first at its start."""
    filled = [file for file in files if file.size] or list(files[:1])
    chosen = filled[:MAX_FILES]
    if stretches > 1:
        chosen = [filled[len(filled) * n // len(chosen)] for n in range(len(chosen))]
    taken: dict[int, list[bytes]] = {}
    is_whole = len(chosen) == len(filled)
    has_gaps = stretches > 1 and not is_whole
    # Smallest first, so that what a short file leaves of its share goes to the longer ones.
    for number, file in sorted(enumerate(chosen), key=lambda entry: entry[1].size):
        share = max((max_lines - sum(map(len, taken.values()))) // (len(chosen) - len(taken)), 1)
        with open_input(file) as stream:
            lines, has_more = _first_lines(stream, Piece(file, 0, file.size), share, delimiter)
            if has_more and stretches > 1 and not format_of(stream, file):
                lines, has_gaps = _spread_lines(stream, file, share, stretches, delimiter), True
        taken[number], is_whole = lines, is_whole and not has_more
    named = [(file.name, taken[number]) for number, file in enumerate(chosen)]
    return Excerpt(
        named,
        is_whole,
        has_gaps,
        sum(file.size for file in files),
        "record" if delimiter else "line",
    )


def _spread_lines(
    stream: BinaryIO, file: InputFile, count: int, stretches: int, delimiter: bytes
) -> list[bytes]:
    edges = (file.size * n // stretches for n in range(stretches + 1))
    pieces = (Piece(file, start, end) for start, end in pairwise(edges))
    each = max(count // stretches, 1)
    return [line for piece in pieces for line in _first_lines(stream, piece, each, delimiter)[0]]


def _first_lines(
    stream: BinaryIO, piece: Piece, count: int, delimiter: bytes
) -> tuple[list[bytes], bool]:
    """The lines, and whether the piece has more."""
    lines: list[bytes] = []
    room_bytes = count * BYTES_PER_LINE
    blocks = read_blocks(stream, piece, delimiter)
    for line in chain.from_iterable(_with_ends(b.data, delimiter or b"\n") for b in blocks):
        if len(lines) == count or room_bytes <= 0:
            return lines, True
        lines.append(line)
        room_bytes -= len(line)
    return lines, False


def _with_ends(data: bytes, end: bytes) -> list[bytes]:
    *whole, rest = data.split(end)
    return [record + end for record in whole] + ([rest] if rest else [])


class Rehearsal(Program):
    """A program that passes each call on to the real one. Subclasses watch or alter the calls."""

    def __init__(self, program: Program) -> None:
        self.name, self.steps, self.settings = program.name, program.steps, program.settings
        self.side_files = program.side_files
        self.uses_combiner = True
        self._program = self._loaded = program
        self._recipe = None
        with suppress(JobError):  # A job that cannot be shipped can still be rehearsed as it is.
            self.side_files = {**program.modules(), **program.side_files}
            self._recipe = program.recipe()

    def run(self, excerpt: Excerpt, chunks_per_file: int = 1) -> list[bytes]:
        """The lines of the output. Nothing is left behind, and a failure is a `JobError`."""
        with scratch_folder() as scratch:
            output = scratch / "output"
            files = excerpt.sized_files(chunks_per_file)
            run_inline(self, files, excerpt.open, LocalCommitter(output), explain=True)
            parts = sorted(output.glob("part-*"))
            return [line for part in parts for line in lines_of(part.read_bytes())]

    def run_in_task(self, attempt: TaskAttempt, work: Callable[[Self], Result]) -> Result:
        """Each task loads the job afresh so that, as on a cluster, it shares no variables."""

        def with_job(job: Program) -> Result:
            self._loaded = job if self.uses_combiner else job.without_combiner() or job
            return work(self)

        attempt.keeps_pairs_apart = True
        program = self._program if self._recipe is None else self._program.restore(self._recipe)
        return program.run_in_task(attempt, with_job)

    def ordering(self, step: int) -> Ordering:
        return self._program.ordering(step)

    def map(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        return self._loaded.map(attempt, blocks)

    def map_only(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[bytes]:
        return self._loaded.map_only(attempt, blocks)

    def reduce(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        return self._loaded.reduce(attempt, batches)

    def modules(self) -> Mapping[str, Path]:
        return {}

    def recipe(self) -> Any:
        raise JobError("a rehearsal runs only in this process")

    @classmethod
    def restore(cls, recipe: Any) -> Self:
        raise JobError("a rehearsal runs only in this process")


def lines_of(output: bytes) -> list[bytes]:
    return output.removesuffix(b"\n").split(b"\n") if output else []


def readable(program: Program, step: int, stage: str = "reducer") -> Callable[[bytes], bytes]:
    """How to show what that stage writes: JSON without needless escapes, and the rest as it is."""
    is_json = (
        isinstance(program, GeneratorProgram) and step >= 0 and program.writes_json(step, stage)
    )
    return json_as_text if is_json else bytes


def as_text(data: bytes, columns: int) -> str:
    """For a person to read. Nothing in it can steer a terminal."""
    text = printable(data[: 4 * columns + 4].decode(errors="surrogateescape"))
    return text if cell_len(text) <= columns else set_cell_size(text, columns - 3) + "..."
