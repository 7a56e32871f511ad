"""How Streaming cuts a command's lines into keys and values, and joins them again."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Self

from mrclient.engine.input.formats import RecordsAsLines
from mrclient.engine.input.lines import LineBlock
from mrclient.engine.settings import separator, whole_number
from mrclient.engine.shuffle.keyfields import KEY_FIELDS, LINE_SEPARATOR
from mrclient.engine.shuffle.records import Batch


@dataclass(frozen=True)
class LineFormat:
    """One way to cut a line: a separator, and how many fields make the key."""

    separator: bytes = b"\t"
    key_fields: int = 1

    def split(self, data: bytes) -> Batch:
        """A line with too few separators is all key. LF, CRLF and CR each end a line."""
        between, fields = self.separator, self.key_fields
        if fields == 1 and self._has_two_fields_a_line(data):
            cells = data.replace(b"\n", between).split(between)
            return Batch(cells[:-1:2], cells[1::2])
        lines = data.splitlines()
        if fields == 1:
            cut = list(map(bytes.partition, lines, repeat(between)))
            return Batch([key for key, _, _ in cut], [value for _, _, value in cut])
        rows = [line.split(between, fields) for line in lines]
        keys = [between.join(row[:fields]) for row in rows]
        return Batch(keys, [b"".join(row[fields:]) for row in rows])

    def join(self, batch: Batch) -> bytes:
        """The separator is written even if the value is empty, as Hadoop does."""
        pieces = [b"", self.separator, b"", b"\n"] * len(batch)
        pieces[::4], pieces[2::4] = batch.keys, batch.values
        return b"".join(pieces)

    def _has_two_fields_a_line(self, data: bytes) -> bool:
        """Whether each line has one separator and ends in LF. Such lines can all be cut at once."""
        if len(self.separator) != 1 or self.separator in b"\r\n" or not data.endswith(b"\n"):
            return False
        other_bytes = bytes(range(256)).translate(None, self.separator + b"\r\n")
        marks = data.translate(None, other_bytes)
        return marks == (self.separator + b"\n") * (len(marks) // 2)


@dataclass(frozen=True)
class Formats:
    """How a line is cut or joined at each point of a job."""

    mapper_output: LineFormat
    reducer_input: LineFormat
    reducer_output: LineFormat
    output: LineFormat

    @classmethod
    def from_settings(cls, settings: Mapping[str, str]) -> Self:
        def cutting(separator_name: str, fields_name: str) -> LineFormat:
            fields = whole_number(settings, fields_name, 1, least=1)
            return LineFormat(separator(settings, separator_name), fields)

        return cls(
            cutting(LINE_SEPARATOR, KEY_FIELDS),
            LineFormat(separator(settings, "stream.reduce.input.field.separator")),
            cutting("stream.reduce.output.field.separator", "stream.num.reduce.output.key.fields"),
            LineFormat(separator(settings, "mapreduce.output.textoutputformat.separator")),
        )

    @property
    def combiner_output(self) -> LineFormat:
        """A combiner writes what a reducer would, but a key of several fields must stay whole."""
        same = self.mapper_output.separator == self.reducer_output.separator
        return self.mapper_output if same else self.reducer_output


def input_lines(block: LineBlock, has_keys: bool) -> bytes:
    """What Hadoop would hand a mapper: every line ends in LF, and there is no byte order mark."""
    data = block.data
    if isinstance(block, RecordsAsLines):
        return data
    if block.counted_from_offset == block.lines_before == 0:
        data = data.removeprefix(BOM_UTF8)
    if has_keys:
        return LineFormat().join(LineFormat().split(data))
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"
