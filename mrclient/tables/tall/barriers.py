"""The operations that need all of their input."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from math import isfinite
from operator import index
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from dfswire.text import MIB
from mrclient.tables.tall import formulas
from mrclient.tables.tall.nodes import Barrier, Columns, Node, RowsOf, Scan, steps_to, union
from mrclient.tables.tall.sinks import HistogramSink, RowSink, Sink
from mrclient.tables.tall.sort import Order
from mrclient.tables.tall.steps import LOT, Compute, DrawLots, Filter
from mrclient.tables.tall.summaries import METHODS, Measure, SummarySink, check_method_suits

Method = str | Callable[[pl.Series], Any]

RANGE_BYTES = 128 * MIB
MAX_RANGES = 32
SAMPLES_PER_RANGE = 100
MAX_BINS = 100_000
AS_THEY_COME = Order()


class Rows(Barrier):
    """The parent's rows: sorted if there is an order, and only the first if there is a limit."""

    def __init__(self, parent: Node, order: Order = AS_THEY_COME, limit: int | None = None) -> None:
        parent.require(order.by)
        self.order, self.limit = order, limit
        self._ranges = range_count(parent) if order.by and limit is None else 1
        samples = [Sample(parent, order.by, self._ranges)] if self._ranges > 1 else []
        super().__init__(parent, samples)

    def reads(self, wanted: Columns) -> Columns:
        # Rows need a column to travel in, even if they are only to be counted.
        columns = union(wanted, frozenset(self.order.by))
        return frozenset(self.parent.empty().columns[:1]) if columns == frozenset() else columns

    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        columns, cuts = self.reads(wanted), None
        if self.is_large_sort:
            sample = self.order.sort(rows_of(self.sides[0]))
            stride = sample.height // self._ranges + 1
            cuts = sample.gather_every(stride, offset=stride)[list(self.order.by)]
        return RowSink(None if columns is None else sorted(columns), self.order, self.limit, cuts)

    @property
    def is_large_sort(self) -> bool:
        return self._ranges > 1

    def _make_empty(self) -> pl.DataFrame:
        return self.order.sort(self.parent.empty())


def head_of(table: Node, count: int) -> Node:
    """The head of a sort is a top-k, for which each batch sends on only its own best rows."""
    if index(count) < 0:
        raise BadRequest(f"cannot take {count} rows")
    if isinstance(table, Compute):
        return Compute(head_of(table.parent, count), table.formulas, table.keeps_others)
    if isinstance(table, Rows):
        limit = count if table.limit is None else min(count, table.limit)
        return Rows(table.parent, table.order, limit)
    return Rows(table, limit=count)


class Sample(Rows):
    """Random rows of a sort's keys, from which to choose where one reducer's range ends."""

    def __init__(self, table: Node, keys: Sequence[str], ranges: int) -> None:
        super().__init__(DrawLots(table), Order.ascending(LOT), ranges * SAMPLES_PER_RANGE)
        self._keys = keys

    def reads(self, wanted: Columns) -> Columns:
        return frozenset([*self._keys, LOT])


def range_count(table: Node) -> int:
    """Among how many reducers to divide a sort. Several are worth a pass only on a cluster."""
    start, _ = steps_to(table)
    while isinstance(start, Rows) and start.limit is None:
        start, _ = steps_to(start.parent)
    if not isinstance(start, Scan) or not start.is_in_dfs:
        return 1
    size_bytes = sum(file.size for file, _ in start.store.files)
    return min(size_bytes // RANGE_BYTES + 1, MAX_RANGES)


class Summary(Barrier):
    """A row of measures for each group, or one for the whole table if there are no keys."""

    def __init__(self, parent: Node, keys: Sequence[str], measures: Sequence[Measure]) -> None:
        super().__init__(parent)
        self._keys, self._measures = keys, measures
        parent.require([*keys, *self._columns(measures)])
        names = [*keys, *(measure.name for measure in measures)]
        for name in names:
            if names.count(name) > 1:
                raise BadRequest(f"the summary would have two columns called {name!r}")

    def reads(self, wanted: Columns) -> Columns:
        return frozenset([*self._keys, *self._columns(self._measures_for(wanted))])

    def sink(self, wanted: Columns, rows_of: RowsOf) -> SummarySink:
        return SummarySink(self._keys, self._measures_for(wanted), self.parent.empty().schema)

    def _make_empty(self) -> pl.DataFrame:
        return self.sink(None, Node.empty).of_nothing(self.parent.empty())

    def _measures_for(self, wanted: Columns) -> Sequence[Measure]:
        chosen = [each for each in self._measures if wanted is None or each.name in wanted]
        return chosen or self._measures[:1]

    @staticmethod
    def _columns(measures: Sequence[Measure]) -> list[str]:
        return [measure.column for measure in measures if measure.column is not None]


def measures_for(
    methods: Method | Sequence[Method] | Mapping[str, Method],
    columns: Sequence[str],
    returns: pl.DataType | None,
) -> list[Measure]:
    """Each method of each column, named like `mean_delay`."""
    if isinstance(methods, Mapping):
        labelled = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or callable(methods) else methods
        labelled = [(_label(method), method) for method in listed]
    for _, method in labelled:
        if not callable(method) and method not in METHODS:
            raise BadRequest(f"{method!r} is neither a function nor one of {', '.join(METHODS)}")
    return [
        Measure(f"{label}_{column}", method, column, returns)
        for column in columns
        for label, method in labelled
    ]


def _label(method: Method) -> str:
    name = method if isinstance(method, str) else getattr(method, "__name__", "")
    return name if name.isidentifier() else "function"


class Histogram(Barrier):
    """Counts of a column's values in bins. Unless the edges are given, a pass finds them first."""

    def __init__(self, parent: Node, column: str, bins: int | Sequence[float]) -> None:
        self._column = column
        self._edges = [float(edge) for edge in bins] if isinstance(bins, Iterable) else []
        self._bins = len(bins) - 1 if isinstance(bins, Iterable) else index(bins)
        if not 1 <= self._bins <= MAX_BINS:
            raise BadRequest(f"a histogram has from 1 to {MAX_BINS:,} bins, not {self._bins}")
        if not all(low < high for low, high in pairwise(self._edges)):
            raise BadRequest("each edge of a histogram must be above the one before")
        parent.type_checked(
            lambda: check_method_suits("histogram", column, parent.empty().schema[column])
        )
        super().__init__(parent, [] if self._edges else [_extremes(parent, column)])

    def reads(self, wanted: Columns) -> Columns:
        return frozenset([self._column])

    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        edges = self._edges or self._even_edges(rows_of(self.sides[0]))
        return HistogramSink(self._column, pl.Series(edges))

    def _make_empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={"low": pl.Float64, "high": pl.Float64, "count": pl.Int64})

    def _even_edges(self, extremes: pl.DataFrame) -> list[float]:
        low, high = map(float, extremes.row(0) if extremes.height else (0, 1))
        if low == high:
            low, high = low - 0.5, high + 0.5
        if not isfinite(width := (high - low) / self._bins):
            raise BadRequest(f"{low} to {high} is too wide to divide; give the bins' edges")
        return [*(low + number * width for number in range(self._bins)), high]


def _extremes(table: Node, column: str) -> Node:
    finite = Filter(table, formulas.of_expression(pl.col(column).cast(pl.Float64).is_finite()))
    return Summary(finite, [], [Measure(method, method, column) for method in ("min", "max")])
