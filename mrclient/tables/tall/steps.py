"""The operations that work row by row, and which columns they can use together."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.formulas import Formula
from mrclient.tables.tall.nodes import (
    BatchStep,
    Columns,
    Node,
    RowsOf,
    RowStep,
    check_distinct,
    union,
)
from mrclient.tables.tall.text_order import check_comparisons, text_in, tried

LOT = "\0lot"


class ColumnStep(RowStep):
    """A step that changes only the columns: it has its parent's rows."""

    @abstractmethod
    def changes(self, name: str) -> bool:
        """Whether the column of that name is anything but the parent's."""

    @abstractmethod
    def after(self, parent: Node) -> "ColumnStep":
        """The same step, on another table with the same columns."""


class Compute(ColumnStep):
    """The step of `select` and, if it keeps the other columns, of `with_columns`."""

    def __init__(self, parent: Node, formulas: Sequence[Formula], keeps_others: bool) -> None:
        super().__init__(parent, (side for formula in formulas for side in formula.sides))
        self.formulas = formulas
        self.keeps_others = keeps_others
        self._outputs: tuple[pl.DataFrame | None, list[frozenset[str]]] = None, []
        self.empty()

    @property
    def _names(self) -> list[frozenset[str]]:
        """What each formula gives. For a selector, that changes with the parent's columns."""
        if self._outputs[0] is not self.parent.empty():
            names = [frozenset(formula.outputs(self.parent)) for formula in self.formulas]
            self._outputs = self.parent.empty(), names
        return self._outputs[1]

    def after(self, parent: Node) -> "Compute":
        return Compute(parent, self.formulas, self.keeps_others)

    def changes(self, name: str) -> bool:
        for formula, names in zip(self.formulas, self._names, strict=True):
            if name in names:
                return not formula.draft().meta.is_column_selection()
        return not self.keeps_others

    def origins(self, name: str) -> Iterator[tuple[Node, str]]:
        for formula, names in zip(self.formulas, self._names, strict=True):
            if name in names:
                read = text_in(formula.draft(), self.parent) - (names - {name})
                return ((self.parent, each) for each in read)
        return super().origins(name)

    def trial(self, name: str, cells: pl.Series) -> pl.Series:
        formulas = self._formulas_for(frozenset([name]))
        return tried(formulas[0].draft(), cells) if formulas else cells

    def reads(self, wanted: Columns) -> Columns:
        reads = [formula.reads() for formula in self._formulas_for(wanted)]
        if self.keeps_others:
            reads.append(wanted and wanted.difference(*self._names))
        return union(*reads)

    def operation(self, wanted: Columns, rows_of: RowsOf) -> BatchStep:
        expressions = [_checked(each, self.parent, rows_of) for each in self._formulas_for(wanted)]
        if self.keeps_others:
            return lambda batch: batch.with_columns(expressions)
        # Without a column of full height, `select` would give a constant just one row.
        full_height = pl.repeat(None, pl.len()).alias("\0")
        return lambda batch: batch.select(full_height, *expressions).drop("\0")

    def _formulas_for(self, wanted: Columns) -> list[Formula]:
        pairs = zip(self.formulas, self._names, strict=True)
        return [formula for formula, names in pairs if wanted is None or wanted & names]


class Rename(ColumnStep):
    """The step that gives each column its new name, or drops it if that is None."""

    def __init__(self, parent: Node, new_name: Callable[[str], str | None]) -> None:
        super().__init__(parent)
        self._new_name = new_name

    def after(self, parent: Node) -> "Rename":
        return Rename(parent, self._new_name)

    def changes(self, name: str) -> bool:
        return self._new_names().get(name) != name

    def reads(self, wanted: Columns) -> Columns:
        return frozenset(
            old
            for old, new in self._new_names().items()
            if new is not None and (wanted is None or new in wanted)
        )

    def operation(self, wanted: Columns, rows_of: RowsOf) -> BatchStep:
        read = self.reads(wanted) or ()
        names = {old: new for old, new in self._new_names().items() if old in read}
        check_distinct(map(str, names.values()))
        return lambda batch: pl.DataFrame(
            [batch[old].alias(str(new)) for old, new in names.items()] or None, height=batch.height
        )

    def _new_names(self) -> dict[str, str | None]:
        return {name: self._new_name(name) for name in self.parent.empty().columns}


class Filter(RowStep):
    """The step that keeps the rows for which a condition is true."""

    def __init__(self, parent: Node, condition: Formula) -> None:
        super().__init__(parent, condition.sides)
        self.condition = condition
        if (dtypes := condition.outputs(parent).dtypes()) != [pl.Boolean]:
            found = ", ".join(map(str, dtypes))
            raise BadRequest(f"a filter needs one column of true and false, not {found}")

    def reads(self, wanted: Columns) -> Columns:
        return union(wanted, self.condition.reads())

    def operation(self, wanted: Columns, rows_of: RowsOf) -> BatchStep:
        condition = _checked(self.condition, self.parent, rows_of)
        return lambda batch: batch.filter(condition)


def _checked(formula: Formula, table: Node, rows_of: RowsOf) -> pl.Expr:
    """Checked for each run, since a survey may have made text of a column."""
    check_comparisons(table, formula.draft())
    return formula.for_batches(rows_of)


class DrawLots(RowStep):
    """The step that gives each row a random number. Those with the lowest are a fair sample."""

    def reads(self, wanted: Columns) -> Columns:
        return wanted and wanted - {LOT}

    def operation(self, wanted: Columns, rows_of: RowsOf) -> BatchStep:
        return _with_lots


def _with_lots(batch: pl.DataFrame) -> pl.DataFrame:
    seed = int.from_bytes(os.urandom(4))
    return batch.with_columns(pl.int_range(pl.len()).hash(seed).alias(LOT))


def check_belongs(formula: Formula, table: Node) -> None:
    """Refuse a formula whose columns do not belong to the table.

    A formula is computed from the batches of one table, by its columns' names. That is right only
    if each name still means there what it meant in the table that the column was taken from.
    """
    for source, name in formula.columns:
        if _rows_of(source) is not _rows_of(table):
            raise BadRequest(
                f"{name!r} is from a table with other rows (filtered, sorted or joined "
                "differently), so the rows would not line up; take the columns from one table"
            )
        if _maker_of(source, name) is not _maker_of(table, name):
            raise BadRequest(
                f"{name!r} is from another version of this table, and is missing or different "
                "here; take the columns from one table"
            )


def home_of(formula: Formula) -> Node:
    """A table that has all of the formula's columns."""
    *others, last = dict.fromkeys(source for source, _ in formula.columns)
    for table in others:
        try:
            check_belongs(formula, table)
        except BadRequest:
            continue
        return table
    check_belongs(formula, last)
    return last


def _rows_of(table: Node) -> Node:
    while isinstance(table, ColumnStep):
        table = table.parent
    return table


def _maker_of(table: Node, name: str) -> Node:
    while isinstance(table, ColumnStep) and not table.changes(name):
        table = table.parent
    return table
