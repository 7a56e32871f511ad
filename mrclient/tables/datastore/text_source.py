"""The source for CSV, JSON Lines and plain text, and its surveys.

A survey reads a piece without knowing how it starts. A line starts either outside quotes or inside
them, so the piece's first record has two possible places. The survey reads on from both, and
reports stretches of records by their offsets. Then `_follow` walks from a file's first record, from
each stretch to the one that starts where it ends. Stretches that came of the wrong guess are never
reached.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, NamedTuple, Self

import polars as pl

from dfswire.messages.tasks import Piece
from mrclient.tables.datastore import blocks, column_types, numbers
from mrclient.tables.datastore.blocks import HEAD_BYTES, Block, Cells, Fault, Layout, read_blocks
from mrclient.tables.datastore.column_types import Reading, choose, kinds_in
from mrclient.tables.datastore.kinds import Kind
from mrclient.tables.datastore.source import NeedsSurvey, TableError, TableSource


class Example(NamedTuple):
    """A cell of some kind and where it lies, to show the user."""

    file: str
    lines_before: int
    cell: str


Names = Sequence[str] | None
Evidence = Mapping[str, Mapping[Kind, Example]]
"""For each column, the first cell of each kind."""


class Stretch(NamedTuple):
    """What a survey found in one `Block`."""

    file: str
    start: int
    cut: int
    end: int
    lines: int
    misleads_next_piece: bool
    evidence: Evidence
    fault: Fault | None


@dataclass(frozen=True, repr=False, eq=False)
class TextSource(TableSource):
    """The source for a table whose records are lines. It is settled once it has `landmarks`."""

    layouts: Mapping[str, Layout]
    evidence: Evidence
    """From the head of the data, or once settled from all of it."""
    usual_mark: str | None = "."
    landmarks: Mapping[str, Sequence[tuple[int, int, int]]] | None = None
    """For each file, some cuts, each with the next record's offset and the lines before that."""
    has_misleading_cuts: bool = False

    @cached_property
    def readings(self) -> dict[str, Reading]:
        return {name: self._choose(name, kinds) for name, kinds in self.evidence.items()}

    @property
    def stored(self) -> dict[str, pl.DataType]:
        return {name: reading.dtype for name, reading in self.readings.items()}

    @property
    def is_settled(self) -> bool:
        return self.landmarks is not None

    def of_files(self, names: Collection[str]) -> Self:
        return replace(self, layouts={name: self.layouts[name] for name in names})

    def read(self, stream: BinaryIO, piece: Piece, columns: list[str]) -> Iterator[pl.DataFrame]:
        for name in columns:
            if doubt := self.readings[name].doubt:
                raise self.refusal(name, *doubt) if self.is_settled else NeedsSurvey(doubt[1])
        layout = self._layout(piece)
        if not (share := layout.share_of(piece)):
            return
        with layout.open(stream, 0 if self.is_settled else share.start) as (text, start):
            lines = 0
            if self.landmarks is not None and share.start > start:
                known = [(0, start, 0), *self.landmarks[piece.file.name]]
                _, start, lines = known[bisect_right(known, share.start, key=lambda k: k[0]) - 1]
                # With the cuts that were surveyed, there is nothing to pass over.
                for block in read_blocks(text, layout.syntax, text.seek(start), share.start):
                    start, lines = block.end, lines + block.lines
            for block in read_blocks(text, layout.syntax, start, share.stop):
                if not self.is_settled and block.last_line_start >= share.stop:
                    raise NeedsSurvey(f"a quoted field spans a cut of {piece.file.name}")
                try:
                    table = self._table(block.cells(layout.syntax, columns), columns)
                except Fault as fault:
                    if not self.is_settled:
                        raise NeedsSurvey(fault.why) from None
                    raise layout.error(lines + fault.lines_before, fault.why) from None
                yield from table.iter_slices(self.options.batch_size)
                lines += block.lines if self.is_settled else 0

    def head(self, stream: BinaryIO, name: str) -> list[Block]:
        with (layout := self.layouts[name]).open(stream) as (text, start):
            end = min(start + HEAD_BYTES, layout.end)
            return list(read_blocks(text, layout.syntax, start, end))

    def head_evidence(self, stream: BinaryIO, name: str, columns: Names) -> Evidence:
        layout, head = self.layouts[name], self.head(stream, name)
        found = {b.start: self._examine(b, layout, layout.end, columns, True) for b in head}
        return _gather({}, _follow(replace(layout, end=layout.start), found))

    def survey(self, stream: BinaryIO, piece: Piece) -> list[Stretch]:
        def walk(start: int, until: int) -> Iterator[Stretch]:
            for block in read_blocks(text, layout.syntax, start, until):
                yield (stretch := self._examine(block, layout, share.stop, self.options.select))
                if stretch.fault:
                    return

        layout = self._layout(piece)
        if not (share := layout.share_of(piece)):
            return []
        with layout.open(stream, share.start) as (text, if_outside):
            if if_outside == layout.start or not layout.syntax.ends_inside_quotes(b"\n", True):
                return list(walk(if_outside, share.stop))
            max_bytes = min(share.stop - if_outside, blocks.MAX_RECORD_BYTES)
            if_inside = if_outside + len(blocks.finish_quoted(text, layout.syntax, max_bytes))
            stretches = list(walk(text.seek(if_outside), min(if_inside, share.stop)))
            # The two guesses usually agree from here on, and then the rest is read only once.
            reached = [stretch.end for stretch in stretches[-1:] if not stretch.fault]
            for offset in {if_inside, *reached}:
                stretches += walk(text.seek(offset), share.stop)
        return stretches

    def settled(self, surveys: Iterable[list[Stretch]], /) -> Self:
        by_start: dict[str, dict[int, Stretch]] = {name: {} for name in self.layouts}
        for stretch in (stretch for survey in surveys for stretch in survey):
            by_start[stretch.file][stretch.start] = stretch
        chains = {name: _follow(layout, by_start[name]) for name, layout in self.layouts.items()}
        links = [link for chain in chains.values() for link in chain]
        return replace(
            self,
            evidence=_gather(self.evidence, links),
            landmarks={
                name: [(each.cut, each.end, lines + each.lines) for each, lines in chain]
                for name, chain in chains.items()
            },
            has_misleading_cuts=any(stretch.misleads_next_piece for stretch, _ in links),
        )

    def reads_like(self, speculation: Self) -> bool:
        is_cut_alike = speculation.is_settled or not self.has_misleading_cuts
        return is_cut_alike and speculation.readings == self.readings

    def refusal(self, column: str, kind: Kind, why: str) -> TableError:
        file, lines_before, cell = self.evidence[column][kind]
        return self.layouts[file].error(lines_before, f"{cell!r} in column {column!r} {why}")

    def _choose(self, column: str, kinds: Collection[Kind]) -> Reading:
        return choose(column, set(kinds), self.options, self.usual_mark)

    def _layout(self, piece: Piece) -> Layout:
        layout = self.layouts.get(piece.file.name)
        if layout is None or layout.file.size != piece.file.size:
            raise TableError("has changed since the datastore was made", piece.file.name)
        return layout

    def _table(self, cells: Cells, columns: Sequence[str]) -> pl.DataFrame:
        if self.options.select is None and (new := set(cells.names) - set(self.evidence)):
            raise Fault(0, f"there is a new column, {min(new)!r}")
        typed = [self._column(cells, name) for name in columns]
        return pl.DataFrame(typed or None, height=cells.table.height)

    def _column(self, cells: Cells, name: str) -> pl.Series:
        column = self.options.present(cells.table[name])
        reading, kinds = self.readings[name], self.evidence[name].keys()
        if not (self.is_settled or column_types.is_text_for_good(name, kinds, self.options)):
            if name not in cells.strings and (plain := reading.parse_if_plain(column)) is not None:
                return plain
            if self._choose(name, kinds | self._kinds(cells, column).keys()) != reading:
                raise NeedsSurvey(f"{name!r} is not like its head throughout")
        values, failed_row = reading.parse(column, self.options.is_exact)
        if failed_row is not None:
            wanted = reading.date_format or reading.dtype
            why = f"{column[failed_row]!r} in column {name!r} cannot be read as {wanted}"
            advice = "list it in missing=, or see types= and date_format="
            raise Fault(cells.lines_before[failed_row], f"{why}; {advice}")
        if not (values.dtype.is_numeric() and self.options.missing):
            return values
        is_percent = column.str.ends_with("%").fill_null(False)  # -9,999 is -9999; -100% is not -1.
        return values.zip_with(is_percent, self.options.present(values))

    def _kinds(self, cells: Cells, column: pl.Series, is_head: bool = False) -> dict[Kind, str]:
        kinds = kinds_in(column, self.options, is_head)
        if (strings := cells.strings.get(column.name)) is not None:
            if Kind.NOT_FINITE in kinds:  # A bare Infinity is no name.
                kinds.setdefault(Kind.EXPONENT, kinds[Kind.NOT_FINITE])
            for kind, cell in kinds_in(self.options.present(strings), self.options).items():
                if kind in numbers.KINDS or kind is Kind.TRUTH:
                    kinds.setdefault(Kind.CODE, cell)  # JSON's "12" is no number.
        return kinds

    def _examine(
        self, block: Block, layout: Layout, end: int, columns: Names, is_head: bool = False
    ) -> Stretch:
        file, misleads = layout.file.name, block.last_line_start >= end
        found = Stretch(file, block.start, block.cut, block.end, block.lines, misleads, {}, None)
        try:
            cells = block.cells(layout.syntax, columns)
        except Fault as fault:
            return found._replace(fault=fault)
        evidence = {
            column.name: {
                kind: Example(file, cells.lines_before[column.index_of(cell) or 0], cell)
                for kind, cell in self._kinds(cells, self.options.present(column), is_head).items()
            }
            for column in cells.table
        }
        return found._replace(evidence=evidence)


def _follow(layout: Layout, by_start: Mapping[int, Stretch]) -> list[tuple[Stretch, int]]:
    """The stretches that a reader from the top would have met, each with the lines before it."""
    offset, lines, chain = layout.start, 0, []
    while stretch := by_start.get(offset):
        if stretch.fault:
            raise layout.error(lines + stretch.fault.lines_before, stretch.fault.why)
        chain.append((stretch, lines))
        offset, lines = stretch.end, lines + stretch.lines
    if layout.can_be_cut and offset < min(layout.end, layout.file.size):
        raise TableError(f"no survey covers byte {offset}", layout.file.name)
    return chain


def _gather(known: Evidence, chain: Iterable[tuple[Stretch, int]]) -> Evidence:
    evidence = {column: dict(examples) for column, examples in known.items()}
    for stretch, lines in chain:
        for column, examples in stretch.evidence.items():
            first = evidence.setdefault(column, {})
            for kind, (file, lines_before, cell) in examples.items():
                first.setdefault(kind, Example(file, lines + lines_before, cell))
    return evidence
