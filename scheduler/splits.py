"""Finding a step's input, splitting it, and learning which nodes hold each split."""

from bisect import bisect_right
from collections import Counter
from operator import attrgetter

from dfswire.messages.chunks import LocatedChunk, chunk_name
from dfswire.messages.jobs import JobSpec
from dfswire.messages.tasks import InputFile, Piece, Step
from mrclient.engine.total_order import own_number, splits_of
from mrclient.files.filesystem import FileSystem
from scheduler.instructions import LocatedSplit


def plan_step(fs: FileSystem, spec: JobSpec, number: int) -> list[LocatedSplit]:
    step = spec.steps[number]
    files = spec.inputs if step.reads_step is None else _parts_of(fs, spec, step.reads_step)
    return locate_splits(step, files, {file.path: fs.chunks(file.path) for file in files})


def locate_splits(
    step: Step, files: tuple[InputFile, ...], chunks: dict[str, list[LocatedChunk]]
) -> list[LocatedSplit]:
    sizes = [(file, [chunk.size for chunk in chunks[file.path]]) for file in files]
    return [locate_split(pieces, chunks) for pieces in splits_of(step, sizes)]


def locate_split(pieces: tuple[Piece, ...], chunks: dict[str, list[LocatedChunk]]) -> LocatedSplit:
    """A split lies where its main chunk lies: the one that holds most of its bytes."""
    shares: Counter[LocatedChunk] = Counter()
    for piece in pieces:
        of_file, position = chunks[piece.file.path], piece.start
        while position < piece.end:
            chunk = of_file[bisect_right(of_file, position, key=attrgetter("offset")) - 1]
            end = min(piece.end, chunk.offset + chunk.size)
            shares[chunk] += end - position
            position = end
    if not shares:
        return LocatedSplit(pieces)
    [(main, _)] = shares.most_common(1)
    holders = tuple(holder.node for holder in main.holders if holder.state in ("good", "stale"))
    return LocatedSplit(pieces, chunk_name(main.replica.chunk), holders)


def _parts_of(fs: FileSystem, spec: JobSpec, step: int) -> tuple[InputFile, ...]:
    number = own_number(spec.steps, step) + 1
    return tuple(
        InputFile(f"{part.name} of step {number}", part.path, part.size, is_decompressed=True)
        for part in fs.scandir(spec.output_of(step))
        if part.name.startswith("part-")
    )
