"""Reading a piece without knowing how it starts, and joining what all the pieces found.

A line starts either outside quotes or inside them, so a piece's first record has two possible
places. A survey reads on from both, and reports stretches of records by their offsets. Then
`follow` walks from a file's first record, from each stretch to the one that starts where it ends.
Stretches that came of the wrong guess are never reached.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import polars as pl

from dfswire.messages.tasks import Piece
from mrclient.engine.input.lines import seek_first_line
from mrclient.tables.datastore.options import Options
from mrclient.tables.datastore.source import TableError
from mrclient.tables.datastore.text.blocks import (
    MAX_RECORD_BYTES,
    Block,
    Cells,
    Fault,
    Layout,
    finish_quoted_record,
    read_blocks,
)
from mrclient.tables.datastore.text.layout import error_at
from mrclient.tables.datastore.values import dates
from mrclient.tables.datastore.values.column_types import Example, kinds_in
from mrclient.tables.datastore.values.kinds import Kind

_STRINGS_MAY_BE = dates.KINDS | {Kind.MARKER, Kind.FITS_FORMAT, Kind.DEFIES_FORMAT}


@dataclass(frozen=True)
class Stretch:
    """What one block held. Its lines are counted from 0."""

    file: str
    start: int
    cut: int
    end: int
    lines: int
    misleads_next_piece: bool
    evidence: Mapping[str, Mapping[Kind, Example]]
    fault: Fault | None = None


class Landmark(NamedTuple):
    """The first record that starts at `cut` or later is at `offset`, on `line`."""

    cut: int
    offset: int
    line: int


def bounds(layout: Layout, piece: Piece) -> tuple[int, int]:
    """The piece's share of the text. If that cannot be cut, the first piece gets it all."""
    if layout.storage.can_be_cut:
        return max(piece.start, layout.start), min(piece.end, layout.end)
    return (layout.start, layout.end) if piece.start == 0 < piece.end else (0, 0)


def go_to_first_line(text: BinaryIO, layout: Layout, piece: Piece) -> int:
    if not layout.storage.can_be_cut:
        return len(text.read(layout.start))
    return text.seek(layout.start) if piece.start <= layout.start else seek_first_line(text, piece)


def column_kinds(cells: Cells, column: pl.Series, options: Options) -> dict[Kind, str]:
    kinds = kinds_in(column, options.date_format)
    if (strings := cells.strings.get(column.name)) is not None:
        if Kind.NOT_FINITE in kinds:
            kinds.setdefault(Kind.EXPONENT, kinds[Kind.NOT_FINITE])  # A bare NaN is nobody's name.
        for kind, cell in kinds_in(options.present(strings)).items():
            if kind not in _STRINGS_MAY_BE:
                kinds.setdefault(Kind.TEXT, cell)  # JSON's "12" is no number.
    return kinds


def survey_piece(
    text: BinaryIO, layout: Layout, piece: Piece, columns: Sequence[str] | None, options: Options
) -> list[Stretch]:
    def walk(start: int, until: int) -> Iterator[Stretch]:
        for block in read_blocks(text, layout.syntax, start, until):
            yield (stretch := examine(block, piece.file.name, end, columns, options))
            if stretch.fault:
                return

    start, end = bounds(layout, piece)
    if start >= end:
        return []
    if_outside = if_inside = go_to_first_line(text, layout, piece)
    if if_outside == layout.start or not layout.syntax.ends_inside_quotes(b"\n", True):
        return list(walk(if_outside, end))
    max_bytes = min(end - if_outside, MAX_RECORD_BYTES)
    if_inside += len(finish_quoted_record(text, layout.syntax, max_bytes))
    stretches = list(walk(text.seek(if_outside), min(if_inside, end)))
    # The two guesses usually agree from here on, and then the rest is read only once.
    reached = [stretch.end for stretch in stretches[-1:] if not stretch.fault]
    for offset in {if_inside, *reached}:
        stretches += walk(text.seek(offset), end)
    return stretches


def examine(
    block: Block, file: str, piece_end: int, columns: Sequence[str] | None, options: Options
) -> Stretch:
    lines, misleads = block.lines, block.last_line_start >= piece_end
    try:
        cells = block.cells(columns)
    except Fault as fault:
        return Stretch(file, block.start, block.cut, block.end, lines, misleads, {}, fault)
    evidence = {}
    for column in cells.table:
        kinds = column_kinds(cells, options.present(column), options)
        evidence[column.name] = {
            kind: Example(file, cells.lines_before[column.index_of(cell) or 0], cell)
            for kind, cell in kinds.items()
        }
    return Stretch(file, block.start, block.cut, block.end, lines, misleads, evidence)


def follow(name: str, layout: Layout, by_start: Mapping[int, Stretch]) -> list[tuple[Stretch, int]]:
    """The stretches that a reader from the top would have met, each with its first line."""
    offset, line, chain = layout.start, layout.start_line, []
    while stretch := by_start.get(offset):
        if stretch.fault:
            raise error_at(name, line + stretch.fault.lines_before, stretch.fault.why)
        chain.append((stretch, line))
        offset, line = stretch.end, line + stretch.lines
    if layout.storage.can_be_cut and offset < layout.end:
        raise TableError(f"no survey covers byte {offset}", name)
    return chain


def gather_evidence(chain: Iterable[tuple[Stretch, int]]) -> dict[str, dict[Kind, Example]]:
    evidence: dict[str, dict[Kind, Example]] = {}
    for stretch, first_line in chain:
        for column, examples in stretch.evidence.items():
            known = evidence.setdefault(column, {})
            for kind, example in examples.items():
                known.setdefault(kind, example._replace(line=first_line + example.line))
    return evidence
