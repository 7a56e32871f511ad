"""The operations that need all of their input."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import isfinite
from operator import index
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from dfswire.text import MIB
from mrclient.tables.tall import formulas
from mrclient.tables.tall.arithmetic import as_int64, is_widest
from mrclient.tables.tall.choices import GroupTopSink, SampleSink, UniqueSink
from mrclient.tables.tall.nodes import (
    Barrier,
    Columns,
    Derived,
    Node,
    RowsOf,
    Scan,
    check_distinct,
    union,
)
from mrclient.tables.tall.sinks import HistogramSink, RowSink, Sink
from mrclient.tables.tall.sort import Order
from mrclient.tables.tall.statistics import check_method_suits
from mrclient.tables.tall.steps import LOT, ColumnStep, DrawLots, Filter
from mrclient.tables.tall.summaries import (
    METHODS,
    DescriptionSink,
    Measure,
    SummarySink,
    quantile_named,
)
from mrclient.tables.tall.text_order import check_can_be_ordered, doubt_about_order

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
        samples = [KeySample(parent, order.by, self._ranges)] if self._ranges > 1 else []
        super().__init__(parent, samples)

    def reads(self, wanted: Columns) -> Columns:
        # Rows need a column to travel in, even if they are only to be counted.
        columns = union(wanted, frozenset(self.order.by))
        return frozenset(self.parent.empty().columns[:1]) if columns == frozenset() else columns

    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        check_can_be_ordered(self.parent, self.order.by)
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


def row_count(count: int) -> int:
    if index(count) < 0:
        raise BadRequest(f"cannot take {count} rows")
    return index(count)


def head_of(table: Node, count: int) -> Node:
    """The head of a sort is a top-k, for which each batch sends on only its own best rows."""
    count = row_count(count)
    if isinstance(table, ColumnStep):
        return table.after(head_of(table.parent, count))
    if isinstance(table, Rows):
        limit = count if table.limit is None else min(count, table.limit)
        return Rows(table.parent, table.order, limit)
    return Rows(table, limit=count)


class KeySample(Rows):
    """Random rows of a sort's keys, from which to choose where one reducer's range ends."""

    def __init__(self, table: Node, keys: Sequence[str], ranges: int) -> None:
        super().__init__(DrawLots(table), Order.ascending(LOT), ranges * SAMPLES_PER_RANGE)
        self._keys = keys

    def reads(self, wanted: Columns) -> Columns:
        return frozenset([*self._keys, LOT])


def range_count(table: Node) -> int:
    """Among how many reducers to divide a sort. Several are worth a pass only on a cluster."""
    size_bytes, seen, unseen = 0, set(), [table]
    while unseen:
        if (node := unseen.pop()) in seen:
            continue
        seen.add(node)
        keeps_size = not isinstance(node, Barrier) or (
            isinstance(node, Rows) and node.limit is None
        )
        if isinstance(node, Scan) and node.is_in_dfs:
            size_bytes += sum(file.size for file, _ in node.store.files)
        elif isinstance(node, Derived) and keeps_size:
            unseen += (each for each, _ in node.demands(None))
    return min(size_bytes // RANGE_BYTES + 1, MAX_RANGES)


class _Choice(Barrier):
    """Some of the parent's rows, chosen by their keys."""

    def __init__(
        self, parent: Node, keys: Sequence[str] | None, sides: Iterable[Node] = ()
    ) -> None:
        """If the keys are None, they are all of the columns."""
        super().__init__(parent, sides)
        self._keys = keys

    def reads(self, wanted: Columns) -> Columns:
        return frozenset(self._columns(wanted))

    def _columns(self, wanted: Columns) -> list[str]:
        names = self.parent.empty().columns
        if wanted is None or self._keys is None:
            return names
        return [name for name in names if name in wanted or name in self._keys] or names[:1]

    def _make_empty(self) -> pl.DataFrame:
        return self.parent.empty()


class Unique(_Choice):
    """One of each set of rows with the same keys, in the order of the table."""

    def __init__(self, parent: Node, keys: Sequence[str] | None, keeps_last: bool) -> None:
        super().__init__(parent, keys)
        self._keeps_last = keeps_last

    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        columns = self._columns(wanted)
        return UniqueSink(columns, self._keys or columns, self._keeps_last)


class GroupTop(_Choice):
    """The first rows of each group in some order, with the groups in the order of their keys."""

    def __init__(self, parent: Node, groups: Sequence[str], order: Order, count: int) -> None:
        directions = dict.fromkeys(groups, False)
        for name, descending in zip(order.by, order.descending, strict=True):
            directions.setdefault(name, descending)
        super().__init__(parent, list(directions))
        self._groups, self._count = groups, row_count(count)
        self._order = Order(tuple(directions), tuple(directions.values()))

    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        check_can_be_ordered(self.parent, self._order.by[len(self._groups) :])
        return GroupTopSink(self._columns(wanted), self._groups, self._order, self._count)


class Sample(_Choice):
    """Random rows, in the order of the table. For a fraction of them, a pass counts them first."""

    def __init__(self, parent: Node, count: int, fraction: float | None, seed: int | None) -> None:
        if (fraction is not None and not 0 <= fraction <= 1) or index(seed or 0) < 0:
            raise BadRequest("a sample's fraction is from 0 to 1, and its seed is not negative")
        rows = Value(parent, Measure("count", "count", None))
        super().__init__(parent, [], [] if fraction is None else [rows])
        self._count, self._fraction = row_count(count), fraction
        # Drawn now, so that every pass over the sample sees the same rows.
        self._seed = int.from_bytes(os.urandom(8)) if seed is None else seed

    def sink(self, wanted: Columns, rows_of: RowsOf) -> Sink:
        count = self._count
        if self._fraction is not None:
            count = int(self._fraction * sum(rows_of(self.sides[0])["count"]))
        return SampleSink(self._columns(wanted), count, self._seed)


class Description(Barrier):
    """The usual statistics of every column."""

    needs_order = False

    def reads(self, wanted: Columns) -> Columns:
        return wanted and wanted - {"statistic"}

    def sink(self, wanted: Columns, rows_of: RowsOf) -> DescriptionSink:
        schema = self.parent.empty().schema
        columns = [name for name in schema if wanted is None or name in wanted]
        unordered = {name for name in columns if doubt_about_order(self.parent, [name])}
        return DescriptionSink(columns, schema, unordered)

    def _make_empty(self) -> pl.DataFrame:
        if "statistic" in self.parent.empty():
            raise BadRequest("a description has its own column 'statistic'; rename yours first")
        return self.sink(None, Node.empty).table(pl.DataFrame()).clear()


class Summary(Barrier):
    """A row of measures for each group, or one for the whole table if there are no keys."""

    def __init__(
        self,
        parent: Node,
        keys: Sequence[str],
        measures: Sequence[Measure] | Callable[[list[str]], Sequence[Measure]],
    ) -> None:
        """The measures may be a function of the parent's columns, which late rows can add to."""
        super().__init__(parent)
        self._keys, self._asked = keys, measures

    @property
    def needs_order(self) -> bool:
        return any(callable(measure.method) for measure in self._measures)

    @property
    def _measures(self) -> Sequence[Measure]:
        return self._asked(self.parent.empty().columns) if callable(self._asked) else self._asked

    def reads(self, wanted: Columns) -> Columns:
        return frozenset([*self._keys, *self._columns(self._measures_for(wanted))])

    def sink(self, wanted: Columns, rows_of: RowsOf) -> SummarySink:
        measures = self._measures_for(wanted)
        extremes = [each for each in measures if each.method in ("min", "max")]
        check_can_be_ordered(self.parent, self._columns(extremes))
        return SummarySink(self._keys, measures, self.parent.empty().schema)

    def _make_empty(self) -> pl.DataFrame:
        check_distinct([*self._keys, *(measure.name for measure in self._measures)])
        return self.sink(None, Node.empty).of_nothing(self.parent.empty())

    def _measures_for(self, wanted: Columns) -> Sequence[Measure]:
        chosen = [each for each in self._measures if wanted is None or each.name in wanted]
        return chosen or self._measures[:1]

    @staticmethod
    def _columns(measures: Sequence[Measure]) -> list[str]:
        return [measure.column for measure in measures if measure.column is not None]


class Value(Summary):
    """One measure of the whole table. A sum keeps its 128 bits until it meets a table's rows."""

    def __init__(self, parent: Node, measure: Measure) -> None:
        super().__init__(parent, [], [replace(measure, returns=pl.Int128())])
        self._column = measure.column

    def as_cells(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self._column is None or is_widest(self.parent.empty().schema[self._column]):
            return rows
        return as_int64(rows.to_series()).to_frame() if rows.dtypes == [pl.Int128] else rows


def measures_for(
    methods: Method | Sequence[Method] | Mapping[str, Method],
    columns: Iterable[tuple[str, str]],
    returns: pl.DataType | None,
) -> list[Measure]:
    """Each method of each column, named like `mean_delay`. A column is a label and a name."""
    if isinstance(methods, Mapping):
        labelled = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or callable(methods) else methods
        labelled = [(_label(method), method) for method in listed]
    for _, method in labelled:
        if not callable(method) and method not in METHODS and not quantile_named(str(method)):
            raise BadRequest(
                f"{method!r} is neither a function nor one of {', '.join(METHODS)}, "
                "nor a quantile such as p90"
            )
    return [
        Measure(f"{label}_{column_label}", method, column, returns)
        for column_label, column in columns
        for label, method in labelled
    ]


def _label(method: Method) -> str:
    name = method if isinstance(method, str) else getattr(method, "__name__", "")
    return name if name == method or name.isidentifier() else "function"


class Histogram(Barrier):
    """Counts of a column's values in bins. Unless the edges are given, a pass finds them first."""

    needs_order = False

    def __init__(self, parent: Node, column: str, bins: int | Sequence[float]) -> None:
        self._column = column
        self._edges = [float(edge) for edge in bins] if isinstance(bins, Iterable) else []
        self._bins = len(bins) - 1 if isinstance(bins, Iterable) else index(bins)
        if not 1 <= self._bins <= MAX_BINS:
            raise BadRequest(f"a histogram has from 1 to {MAX_BINS:,} bins, not {self._bins}")
        if not all(low < high for low, high in pairwise(self._edges)):
            raise BadRequest("each edge of a histogram must be above the one before")
        parent.type_checked(lambda: check_method_suits("histogram", column, parent.empty().schema))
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
