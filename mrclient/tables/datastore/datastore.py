"""A datastore: a table that lies in files, here or in the DFS."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, starmap
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, BinaryIO, Literal

import polars as pl

from dfswire.errors import BadRequest, JobError
from dfswire.messages.tasks import InputFile, Piece
from dfswire.text import count_of
from mrclient.submit.inputs import Dfs, InlineInputs, Input, local_size, resolve_inputs
from mrclient.tables.arrow_stream import arrow_stream
from mrclient.tables.datastore.opening import as_written, open_table, whole
from mrclient.tables.datastore.options import BATCH_ROWS, Format, Options, as_dtype, as_tuple
from mrclient.tables.datastore.source import NeedsSurvey, TableError, TableSource

if TYPE_CHECKING:
    from mrclient.files.filesystem import FileSystem

PathLike = str | os.PathLike[str]


class Datastore:
    """A table in files. Its methods read in this process; jobs hand `source` to their tasks."""

    def __init__(self, inputs: list[Input], dfs: Dfs, options: Options) -> None:
        for path, is_local in inputs:
            if is_local and local_size(path) is None:
                raise BadRequest("a datastore may read twice, so save this pipe to a file", path)
        self.inputs = inputs
        self.dfs = dfs
        self._opener = InlineInputs(inputs, dfs, Path(gettempdir()))
        self.files = self._opener.files
        """Each file, with the sizes of its chunks."""
        self.source: TableSource = open_table([file for file, _ in self.files], self.open, options)
        """The best that is known so far. Whoever settles it may put the result here."""

    def __repr__(self) -> str:
        columns = ", ".join(self.source.schema)
        return f"<Datastore of {count_of(len(self.files), 'file')}: {columns}>"

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self.settle()  # A batch cannot be taken back.
        return self._batches()

    @property
    def schema(self) -> pl.Schema:
        """The final types, which may take a pass over the data to find."""
        return self.settle().schema

    @property
    def partitions(self) -> pl.DataFrame:
        """The columns that `key=value` folders give, with a row for each of `files`."""
        return self.source.folders[[self.source.folder_rows[file.name] for file, _ in self.files]]

    def of_files(self, keep: Sequence[bool] | pl.Series) -> "Datastore":
        """The same table without some files. `keep` has a truth value for each of `files`."""
        part = copy.copy(self)
        part.inputs = [each for each, kept in zip(self.inputs, keep, strict=True) if kept]
        part.files = [each for each, kept in zip(self.files, keep, strict=True) if kept]
        part.source = self.source.of_files([file.name for file, _ in part.files])
        return part

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return arrow_stream(self.schema, self._batches(), requested_schema)

    def open(self, file: InputFile) -> BinaryIO:
        """Open a file, unless it has changed or grown: the source knows where its footer lies."""
        changed = TableError("has changed; call datastore() again", file.name)
        try:
            stream = self._opener.open(file)
        except JobError:
            raise changed from None
        if stream.seek(0, os.SEEK_END) != file.size:
            stream.close()
            raise changed
        stream.seek(0)
        return stream

    def preview(self, rows: int = 8) -> pl.DataFrame:
        """The first rows. Later ones, which it does not read, may yet widen a type."""
        return self._read(rows)

    def read_all(self) -> pl.DataFrame:
        return self._read(None)

    def settle(self) -> TableSource:
        if not self.source.is_settled:
            self.source = self.source.settled(starmap(self.source.survey, self._whole_files()))
        return self.source

    def _read(self, max_rows: int | None) -> pl.DataFrame:
        batches, rows = [pl.DataFrame(schema=self.source.schema)], 0
        try:
            for batch in self._batches():
                batches.append(batch)
                rows += batch.height
                if max_rows is not None and rows >= max_rows:
                    break
        except NeedsSurvey:
            batches.clear()
            self.settle()
            return self._read(max_rows)
        return pl.concat(batches).slice(0, max_rows)

    def _batches(self) -> Iterator[pl.DataFrame]:
        return chain.from_iterable(starmap(self.source.batches, self._whole_files()))

    def _whole_files(self) -> Iterator[tuple[BinaryIO, Piece]]:
        return whole((file for file, _ in self.files), self.open)


def datastore(
    path: PathLike | Sequence[PathLike],
    *,
    select: str | Sequence[str] | None = None,
    types: Mapping[str, object] | None = None,
    missing: str | float | Sequence[str | float] = (),
    batch_size: int = BATCH_ROWS,
    format: Format | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quotes: bool = True,
    decimal: str | None = None,
    date_format: str | Mapping[str, str] | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_rows: int | None = None,
    units_rows: int | None = None,
    footer_rows: int | None = None,
    short_rows: bool = False,
    empty_rows: bool | None = None,
    totals: Literal["skip", "keep"] | None = None,
    fs: "FileSystem | None" = None,
) -> Datastore:
    """Open a file, a folder, a glob or a list of them, reading only each file's head.

    `Options` says what each option means. Those left at None are worked out from the data.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    given |= {name: as_tuple(given[name]) for name in {"select", "missing", "names"} & set(given)}
    given["types"] = {name: as_dtype(name, wanted) for name, wanted in (types or {}).items()}
    given["declared"] = frozenset(types or ())
    options = Options(**{name: given[name] for name in given.keys() - {"path", "fs"}})
    paths = [os.fspath(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    if any("/**/" in f"/{each}" for each in paths):
        raise BadRequest("**/ would reach only one level; name the folder, which is read whole")
    dfs = Dfs(fs)
    inputs = resolve_inputs(paths, dfs) if paths else []
    if not inputs:
        raise BadRequest(f"there are no files to read in {path}")
    if format != "text":
        options = as_written(options, paths, inputs, dfs)
    return Datastore(inputs, dfs, options)
