"""Columns that folders give, as Hive lays them out: `year=2013/part-0` has 2013 in every row."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import polars as pl

from mrclient.tables.datastore.column_types import choose, kinds_in
from mrclient.tables.datastore.options import Options
from mrclient.tables.datastore.source import TableError

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_FOLDER = re.compile(r"([^/=]+)=([^/]*)/")


def folder_cells(files: Sequence[str]) -> pl.DataFrame:
    """A row of text for each file, and a column for each key."""
    rows = [{unquote(key): unquote(cell) for key, cell in _FOLDER.findall(name)} for name in files]
    keys = dict.fromkeys((key for row in rows for key in row), pl.String)
    return pl.DataFrame(rows, keys).select(pl.all().replace(NO_VALUE, None))


def typed(cells: pl.Series, files: Sequence[str], options: Options) -> pl.Series:
    cells = options.present(cells)
    reading = choose(cells.name, kinds_in(cells, options).keys(), options, ".")
    if cells.name not in options.types and cells.str.contains("^[0-9]{2}$").all():
        return cells.cast(pl.Int64)  # month=01 is padded so that folders sort. It is no code.
    values, row = (cells, None) if reading.doubt else reading.parse(cells, options.is_exact)
    if row is not None:
        raise TableError(f"{cells.name}={cells[row]} is no {reading.dtype}; see types=", files[row])
    return values
