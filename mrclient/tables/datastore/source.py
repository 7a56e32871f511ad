"""A source is what a task needs to read its piece of a table.

A piece cannot know whether it starts inside quotes, nor what type the rest of the data gives a
column. Finding out first would read everything twice, so a source speculates and verifies:

1. The first source assumes that every piece starts outside quotes, and that the types of the
   data's head hold throughout.
2. `batches` raises `NeedsSurvey` on any evidence against that. A file's first piece starts at a
   known record, and each piece checks that it ends where the next will assume it starts. So if no
   piece raises, the speculation is proven by induction.
3. Otherwise the caller throws away what it has, runs `survey` on every piece, and starts again
   with the `settled` source.

A piece that began inside quotes may yield nonsense before its neighbour objects. So a caller also
surveys before it believes any other failure, and `reads_like` tells it whether to try again.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Self

import polars as pl

from dfswire.errors import BadRequest
from dfswire.messages.tasks import Piece
from mrclient.tables.datastore.options import Options, require_columns

Survey = Any
"""What one piece holds. It can be pickled, and means something only to the source that made it."""


class NeedsSurvey(Exception):
    """Raised when a source's guesses may be wrong, so that no batch of any piece can be trusted."""


class TableError(BadRequest):
    """The data cannot be read as asked. The message names the file and line, and what to do."""


@dataclass(frozen=True, repr=False, eq=False)
class TableSource(ABC):
    """A reader of a table's pieces. It can be pickled, never changes, and knows files by name.

    The defaults are those of a source that guesses nothing.
    """

    options: Options
    folders: pl.DataFrame = field(default_factory=pl.DataFrame, kw_only=True)
    """The columns that `key=value` folders give."""
    folder_rows: Mapping[str, int] = field(default_factory=dict, kw_only=True)
    """Each file's row in `folders`."""

    @property
    @abstractmethod
    def stored(self) -> Mapping[str, pl.DataType]:
        """The selected columns that lie in the files themselves."""

    @abstractmethod
    def read(self, stream: BinaryIO, piece: Piece, columns: list[str]) -> Iterator[pl.DataFrame]:
        """As `batches`, for stored columns alone."""

    @property
    def schema(self) -> pl.Schema:
        """The selected columns. Until the source is settled, this is part of the speculation."""
        dtypes = {**self.stored, **self.folders.schema}
        return pl.Schema({name: dtypes[name] for name in self.options.select or dtypes})

    def batches(
        self, stream: BinaryIO, piece: Piece, columns: Sequence[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        """The rows that start in the piece, in order, in batches that are never empty.

        Only `columns` are read, and only their types are verified. With an empty list, a batch
        still has its height. The speculation is verified only if the iterator is run to its end.
        """
        columns = list(self.schema if columns is None else columns)
        require_columns(columns, self.schema, None)
        row = self.folder_rows.get(piece.file.name, 0)
        given = [pl.lit(each[row:]).first() for each in self.folders if each.name in columns]
        for batch in self.read(stream, piece, [n for n in columns if n not in self.folders]):
            yield batch.with_columns(given)[columns] if given else batch

    @property
    def is_settled(self) -> bool:
        """If so, it never raises `NeedsSurvey`, and its errors are real."""
        return True

    def of_files(self, names: Collection[str]) -> Self:
        """One that can be settled by a survey of these files alone."""
        return self

    def survey(self, stream: BinaryIO, piece: Piece) -> Survey:
        """Look at a piece without assuming anything. A bad row is noted, not raised."""
        return None

    def settled(self, surveys: Iterable[Survey], /) -> Self:
        """A source that is right for any cuts, given every piece's survey in any order.

        Raises `TableError` for the first row that is malformed whichever columns are read.
        """
        return self

    def reads_like(self, speculation: Self) -> bool:
        """Whether this settled source gives the surveyed pieces the batches that one gave them."""
        return True
