"""JSON Lines: an object on each line. Values become text cells, to be typed like any others."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from mrclient.engine.input.lines import excerpt
from mrclient.tables.datastore.blocks import Cells, Fault, Syntax, as_text

ONE_A_LINE = "each line must be one JSON object, as pandas' to_json writes with lines=True"


@dataclass(frozen=True)
class JsonLines(Syntax):
    """The syntax of JSON Lines, whose records name their own columns."""

    columns: tuple[str, ...] = ()

    def cells(self, data: bytes, columns: Sequence[str] | None) -> Cells:
        lines = enumerate(as_text(data)[0].split("\n"))
        records = {number: _decode(line, number) for number, line in lines if line.strip()}
        names = list(dict.fromkeys(chain.from_iterable(records.values())))
        table, strings = {}, {}
        for name in names if columns is None else columns:
            values = [record.get(name) for record in records.values()]
            table[name] = pl.Series(list(map(_as_cell, values)), dtype=pl.String)
            is_string = pl.Series([type(value) is str for value in values], dtype=pl.Boolean)
            strings[name] = table[name].filter(is_string)
        frame = pl.DataFrame(table or None, height=len(records))
        return Cells(frame, list(records), strings, names)


def _decode(line: str, lines_before: int) -> dict[str, object]:
    try:
        record = json.loads(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(record, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
    except (ValueError, RecursionError) as error:
        why = getattr(error, "msg", error)
    else:
        if isinstance(record, dict):
            return record
        why = "another kind of value"
    if line.lstrip().startswith("["):
        why = "a JSON array; use polars.read_json(…, infer_schema_length=None).write_ndjson(…)"
    shown = excerpt(line.encode())
    raise Fault(lines_before, f"{ONE_A_LINE} ({why}): {shown!r}")


def _as_cell(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)
