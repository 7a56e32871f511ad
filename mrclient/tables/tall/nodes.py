"""A plan is a graph of nodes, each of them a table. There are three kinds.

A *scan* has rows to give. A *step* works row by row, so it can be applied to each batch on its
own. A *barrier* needs all of its input, so it ends a job, and its result can start another.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.options import require_columns
from mrclient.tables.datastore.source import NeedsSurvey, TableSource
from mrclient.tables.datastore.text_source import TextSource
from mrclient.tables.mapreduce import speculating
from mrclient.tables.tall.sinks import Sink

Answer = TypeVar("Answer")

Columns = frozenset[str] | None
"""None is every column, also one that only a late row of the data reveals."""
BatchStep = Callable[[pl.DataFrame], pl.DataFrame]
RowsOf = Callable[["Node"], pl.DataFrame]
"""Gives the rows of a node's `sides`."""
Operation = Callable[[pl.DataFrame], pl.DataFrame | Iterator[pl.DataFrame]]
"""What a step makes of a batch. A join may make more rows of it than fit in one."""


def union(*choices: Columns) -> Columns:
    return None if None in choices else frozenset().union(*filter(None, choices))


class Node(ABC):
    """One table in a plan. It holds no fixed types, since reading the data may yet change them."""

    def __init__(
        self, parent: "Node | None", sides: Iterable["Node"] = (), others: Iterable["Node"] = ()
    ) -> None:
        """`others` are further tables of any size, such as the second one of a join."""
        self.parent = parent
        self.sides = tuple(dict.fromkeys(sides))
        """Small tables, such as a mean, that must be in hand before this node can be computed."""
        self.inputs = self.sides if parent is None else (parent, *others, *self.sides)
        self.stores: list[Datastore] = list(
            dict.fromkeys(store for node in self.inputs for store in node.stores)
        )
        self._empty: pl.DataFrame | None = None
        self._sources_seen: list[TableSource] = []

    def empty(self) -> pl.DataFrame:
        """The table with no rows, typed as well as is known. Making it finds most mistakes."""
        if self._empty is None or self._sources() != self._sources_seen:
            self._empty = self.type_checked(self._make_empty)
            self._sources_seen = self._sources()
        return self._empty

    def type_checked(self, check: Callable[[], Answer]) -> Answer:
        """Try something on the empty table. If it fails, the mistake is the user's.

        Unless a column has no value in the data's head: only the rest can tell its type.
        """
        try:
            return speculating(list(filter(_has_blank_column, self.stores)), check)
        except pl.exceptions.PolarsError as error:
            raise refusal(error) from None

    def require(self, names: Iterable[str]) -> None:
        names, known = list(names), self.empty().columns
        require_columns(names, known if set(names) <= set(known) else self.all_columns(), None)

    def all_columns(self) -> list[str]:
        """Also those that only a late row of JSON reveals, which takes a pass to find."""
        _settle(filter(_may_gain_columns, self.stores))
        return self.empty().columns

    def final_schema(self) -> pl.Schema:
        _settle(self.stores)
        return self.empty().schema

    def as_cells(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of this side, in the types that they take on beside a table's columns."""
        return rows

    def _sources(self) -> list[TableSource]:
        return [store.source for store in self.stores]

    @abstractmethod
    def _make_empty(self) -> pl.DataFrame: ...


def _settle(stores: Iterable[Datastore]) -> None:
    """Have these surveyed where their data is, unless they have been."""

    def insist(store: Datastore) -> None:
        if not store.source.is_settled:
            raise NeedsSurvey("the columns must be known for certain")

    for store in stores:
        speculating(store, partial(insist, store))


def _has_blank_column(store: Datastore) -> bool:
    return isinstance(store.source, TextSource) and not all(store.source.evidence.values())


def _may_gain_columns(store: Datastore) -> bool:
    source = store.source
    if not isinstance(source, TextSource) or source.options.select:
        return False
    return not any(layout.syntax.columns for layout in source.layouts.values())


def label_of(name: str) -> str:
    """A column that the plan hides is named by its label, a NUL, and a number."""
    return name.partition("\0")[0]


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def check_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise BadRequest(f"the table would have two columns called {name!r}")


def refusal(error: pl.exceptions.PolarsError) -> BadRequest:
    return BadRequest(str(error).partition("\n")[0])


class Scan(Node):
    """A datastore's rows."""

    def __init__(self, store: Datastore) -> None:
        super().__init__(None)
        self.store = store
        self.stores = [store]
        self.is_in_dfs = not all(each.is_local for each in store.inputs)

    def _make_empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.store.source.schema)


class Given(Node):
    """A scan of rows that are already in memory."""

    def __init__(self, frame: pl.DataFrame) -> None:
        super().__init__(None)
        self.frame = frame.clone()

    def _make_empty(self) -> pl.DataFrame:
        return self.frame.clear()


class Derived(Node):
    """A table made from another, its parent."""

    parent: Node

    @abstractmethod
    def reads(self, wanted: Columns) -> Columns:
        """Which of the parent's columns it takes to give these of its own."""

    def demands(self, wanted: Columns) -> list[tuple[Node, Columns]]:
        """The same for each table that it takes rows from."""
        return [(self.parent, self.reads(wanted))]

    def origins(self, name: str) -> Iterator[tuple[Node, str]]:
        """The columns of those tables whose text may end up in this one."""
        demands = zip(self.demands(frozenset([name])), self.demands(frozenset()), strict=True)
        for (table, read), (_, read_anyway) in demands:
            for each in (read or frozenset([name])) - ((read_anyway or frozenset()) - {name}):
                yield table, each

    def trial(self, name: str, cells: pl.Series) -> pl.Series:
        """What some cells of one of its `origins` become in this column, as far as can be told."""
        return cells


class RowStep(Derived):
    """A table made from its parent row by row."""

    @abstractmethod
    def operation(self, wanted: Columns, rows_of: RowsOf) -> BatchStep:
        """What to do to each batch. It travels to tasks, so it must not refer to the plan."""

    def _make_empty(self) -> pl.DataFrame:
        return self.operation(None, Node.empty)(self.parent.empty())


class Barrier(Derived):
    """A table that needs all of its parent's rows, such as a sort."""

    @property
    def needs_order(self) -> bool:
        """Whether its answer depends on the order of those rows, but for the rounding of floats."""
        return True

    @abstractmethod
    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        """What to do with the batches. It too travels to tasks."""
