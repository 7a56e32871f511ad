"""The source for CSV, JSON Lines and plain text."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import BinaryIO

import polars as pl

from dfswire.messages.tasks import Piece
from mrclient.tables.datastore.options import Options, require_columns
from mrclient.tables.datastore.source import NeedsSurvey, Source, Survey, TableError
from mrclient.tables.datastore.text import surveys
from mrclient.tables.datastore.text.blocks import Block, Cells, Fault, Layout, read_blocks
from mrclient.tables.datastore.text.layout import error_at
from mrclient.tables.datastore.text.surveys import Landmark, Stretch
from mrclient.tables.datastore.values.column_types import (
    Evidence,
    Reading,
    choose,
    is_text_for_good,
)


@dataclass(frozen=True, repr=False)
class TextSource(Source):
    options: Options
    layouts: Mapping[str, Layout]
    evidence: Mapping[str, Evidence]
    """For each selected column: from the head of the data, or once settled from all of it."""
    usual_mark: str | None
    landmarks: Mapping[str, Sequence[Landmark]] | None = None
    has_misleading_cuts: bool = field(default=False, kw_only=True)

    @cached_property
    def readings(self) -> dict[str, Reading]:
        return {
            name: choose(name, kinds.keys(), self.options, self.usual_mark)
            for name, kinds in self.evidence.items()
        }

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: reading.dtype for name, reading in self.readings.items()})

    @property
    def is_settled(self) -> bool:
        return self.landmarks is not None

    def batches(
        self, stream: BinaryIO, piece: Piece, columns: Sequence[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        columns = list(self.evidence if columns is None else columns)
        require_columns(columns, self.evidence, None)
        self._refuse_doubts(columns)
        layout = self._layout(piece)
        start, end = surveys.bounds(layout, piece)
        if start >= end:
            return
        with layout.storage.open(stream, piece.file.name) as text:
            start, line = self._go_to_first_record(text, layout, piece)
            for block in read_blocks(text, layout.syntax, start, end):
                if not self.is_settled and block.last_line_start >= end:
                    raise NeedsSurvey(f"a quoted field spans byte {end} of {piece.file.name}")
                try:
                    table = self._table(block, columns)
                except Fault as fault:
                    if not self.is_settled:
                        raise NeedsSurvey(fault.why) from None
                    raise error_at(piece.file.name, line + fault.lines_before, fault.why) from None
                yield from table.iter_slices(self.options.batch_size)
                line += block.lines if self.is_settled else 0

    def survey(self, stream: BinaryIO, piece: Piece) -> Survey:
        layout = self._layout(piece)
        with layout.storage.open(stream, piece.file.name) as text:
            return surveys.survey_piece(text, layout, piece, self.options.select, self.options)

    def settled(self, surveys_made: Iterable[Survey], /) -> "TextSource":
        by_start: dict[str, dict[int, Stretch]] = {name: {} for name in self.layouts}
        for survey in surveys_made:
            for stretch in survey:
                by_start[stretch.file][stretch.start] = stretch
        chains = {
            name: surveys.follow(name, layout, by_start[name])
            for name, layout in self.layouts.items()
        }
        links = [link for chain in chains.values() for link in chain]
        return replace(
            self,
            evidence={**{name: {} for name in self.evidence}, **surveys.gather_evidence(links)},
            landmarks={
                name: [Landmark(each.cut, each.end, line + each.lines) for each, line in chain]
                for name, chain in chains.items()
            },
            has_misleading_cuts=any(stretch.misleads_next_piece for stretch, _ in links),
        )

    def reads_like(self, speculation: Source) -> bool:
        if not isinstance(speculation, TextSource) or speculation.readings != self.readings:
            return False
        return speculation.is_settled or not self.has_misleading_cuts

    def _layout(self, piece: Piece) -> Layout:
        layout = self.layouts.get(piece.file.name)
        if layout is None or layout.size != piece.file.size:
            raise TableError("has changed since the datastore was made", piece.file.name)
        return layout

    def _refuse_doubts(self, columns: Sequence[str]) -> None:
        for name in columns:
            if doubt := self.readings[name].doubt:
                if not self.is_settled:
                    raise NeedsSurvey(f"the head does not tell how to read {name!r}")
                file, line, cell = self.evidence[name][doubt[0]]
                raise error_at(file, line, f"{cell!r} in column {name!r} {doubt[1]}")

    def _go_to_first_record(self, text: BinaryIO, layout: Layout, piece: Piece) -> tuple[int, int]:
        """Its offset and, if the source is settled, its line."""
        if self.landmarks is None or piece.start <= layout.start:
            return surveys.go_to_first_line(text, layout, piece), layout.start_line
        landmarks = self.landmarks[piece.file.name]
        passed = bisect_right(landmarks, piece.start, key=lambda landmark: landmark.cut)
        _, offset, line = landmarks[passed - 1] if passed else (0, layout.start, layout.start_line)
        # With the cuts that were surveyed, there is nothing to pass over.
        for block in read_blocks(text, layout.syntax, text.seek(offset), piece.start):
            offset, line = block.end, line + block.lines
        return offset, line

    def _table(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        cells = block.cells(columns)
        if self.options.select is None and (new := set(cells.names) - set(self.evidence)):
            raise Fault(0, f"there is a new column, {min(new)!r}")
        typed = [self._column(cells, name) for name in columns]
        return pl.DataFrame(typed or None, height=cells.table.height)

    def _column(self, cells: Cells, name: str) -> pl.Series:
        column = self.options.present(cells.table[name])
        reading, kinds = self.readings[name], self.evidence[name].keys()
        if not (self.is_settled or is_text_for_good(name, kinds, self.options)):
            if name not in cells.strings and (plain := reading.parse_if_plain(column)) is not None:
                return plain
            found = kinds | surveys.column_kinds(cells, column, self.options).keys()
            if choose(name, found, self.options, self.usual_mark) != reading:
                raise NeedsSurvey(f"{name!r} is not like its head throughout")
        values, failed_row = reading.parse(column)
        if failed_row is not None:
            wanted = reading.date_format or reading.dtype
            why = f"{column[failed_row]!r} in column {name!r} cannot be read as {wanted}"
            advice = "list it in missing=, or see types= and date_format="
            raise Fault(cells.lines_before[failed_row], f"{why}; {advice}")
        return values
