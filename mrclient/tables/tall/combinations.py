"""The operations that make one table of several: side by side, or end to end."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.matching import How, Matching
from mrclient.tables.tall.nodes import (
    Columns,
    Derived,
    Node,
    Operation,
    check_distinct,
    is_text,
    label_of,
)

JoinOrder = Literal["left_right", "none"]


def common_type(dtypes: Sequence[pl.DataType]) -> pl.DataType | None:
    """One that holds the values of all. Unlike polars, it never turns numbers into text."""
    distinct = list(dict.fromkeys(dtype for dtype in dtypes if dtype != pl.Null))
    if len(distinct) < 2:
        return distinct[0] if distinct else pl.Null()
    if all(map(is_text, distinct)):
        return pl.String()
    if not all(dtype.is_numeric() for dtype in distinct):
        return None
    empties = [pl.DataFrame(schema={"": dtype}) for dtype in distinct]
    return pl.concat(empties, how="vertical_relaxed").dtypes[0]


class Concat(Derived):
    """Tables end to end, with their columns matched by name."""

    def __init__(self, tables: Sequence[Node], fills_gaps: bool) -> None:
        super().__init__(tables[0], others=tables[1:])
        self._tables, self._fills_gaps = tables, fills_gaps
        if len({frozenset(table.empty().columns) for table in tables}) > 1:
            for table in tables:
                table.all_columns()

    def reads(self, wanted: Columns) -> Columns:
        return wanted

    def demands(self, wanted: Columns) -> list[tuple[Node, Columns]]:
        return [(each, wanted and wanted & set(each.empty().columns)) for each in self._tables]

    def operation(self, wanted: Columns) -> Operation:
        """Gives a batch of any of the tables the columns and types of the whole."""
        schema = self.empty().schema
        dtypes = {name: schema[name] for name in schema if wanted is None or name in wanted}

        def conformed(batch: pl.DataFrame) -> pl.DataFrame:
            gap = pl.Series(dtype=pl.Null).clear(batch.height)
            columns = [
                batch.get_column(name, default=gap).cast(dtype).alias(name)
                for name, dtype in dtypes.items()
            ]
            return pl.DataFrame(columns or None, height=batch.height)

        return conformed

    def _make_empty(self) -> pl.DataFrame:
        schemas = [table.empty().schema for table in self._tables]
        dtypes = {}
        for name in dict.fromkeys(name for schema in schemas for name in schema):
            found = [schema[name] for schema in schemas if name in schema]
            if len(found) < len(schemas) and not self._fills_gaps:
                raise BadRequest(
                    f"only some of the tables have a column {name!r}; select those that they "
                    'share, or pass how="diagonal" to fill it with missing values'
                )
            if (dtype := common_type(found)) is None:
                kinds = " and ".join(map(str, dict.fromkeys(found)))
                raise BadRequest(f"{name!r} is {kinds} in these tables; first cast it to one type")
            dtypes[name] = dtype
        return pl.DataFrame(schema=dtypes)


class Join(Derived):
    """The parent's rows beside those of another table that have the same keys.

    Whether every task gets a copy of the other table, or both go through the shuffle, is decided
    when the plan runs. The answer is the same, and so is its order unless that is "none".
    """

    def __init__(
        self, parent: Node, other: Node, on: Sequence[tuple[str, str]], how: How, order: JoinOrder
    ) -> None:
        """`on` has each key's name in the parent, and in the other table."""
        if how not in get_args(How):
            raise BadRequest(f"how={how!r} is not one of {', '.join(get_args(How))}")
        if order not in get_args(JoinOrder):
            raise BadRequest(f'maintain_order must be "left_right" or "none", not {order!r}')
        super().__init__(parent, others=[other])
        self.keeps_order = order != "none"
        self.other, self._on, self._how = other, on, how
        self.keeps_other = how in ("right", "full")
        """Whether it has the other's unmatched rows. No one batch can tell which those are."""

    def reads(self, wanted: Columns) -> Columns:
        keys = (key for key, _ in self._on)
        return None if wanted is None else frozenset([*self._own_columns(wanted), *keys])

    def other_reads(self, wanted: Columns) -> Columns:
        keys = (key for _, key in self._on)
        return None if wanted is None else frozenset([*self._other_columns(wanted), *keys])

    def demands(self, wanted: Columns) -> list[tuple[Node, Columns]]:
        return [(self.parent, self.reads(wanted)), (self.other, self.other_reads(wanted))]

    def origins(self, name: str) -> Iterator[tuple[Node, str]]:
        yield from super().origins(name)
        if self.keeps_other:  # Its unmatched rows bring their keys.
            yield from ((self.other, theirs) for ours, theirs in self._on if ours == name)

    def matching(self, wanted: Columns) -> Matching:
        own, other = self.parent.empty(), self.other.empty()
        columns = {name: pl.col(name) for name in self._own_columns(wanted)}
        added = {new: pl.col(old) for old, new in self._other_columns(wanted).items()}
        keys, other_keys, stand_ins = [], [], {}
        for key, other_key in self._on:
            dtypes = own.schema[key], other.schema[other_key]
            common = common_type(dtypes)
            if common is None or (pl.Decimal in dtypes and common.is_float()):
                raise BadRequest(
                    f"cannot match {label_of(key)!r}, which is {dtypes[0]}, with "
                    f"{label_of(other_key)!r}, which is {dtypes[1]}; first cast one of them"
                )
            keys.append(_as_key(pl.col(key), dtypes, common))
            other_keys.append(_as_key(pl.col(other_key), dtypes[::-1], common))
            if self.keeps_other and key in columns and key not in stand_ins:
                columns[key] = columns[key].cast(common)
                stand_ins[key] = pl.col(other_key).cast(common)
        return Matching(self._how, keys, other_keys, columns, added, stand_ins, own, other)

    def _own_columns(self, wanted: Columns) -> list[str]:
        names = [name for name in self.parent.empty().columns if wanted is None or name in wanted]
        # Rows need a column to travel in, even if they are only to be counted.
        return names or [self._on[0][0]]

    def _other_columns(self, wanted: Columns) -> dict[str, str]:
        """The new name of each. That depends on all of the parent's, not on those that are read."""
        if self._how in ("semi", "anti"):
            return {}
        own = self.parent.empty().columns
        # A key that the parent only computes has no column in which to show the other's.
        merged = [
            theirs for ours, theirs in self._on if ours == label_of(ours) or not self.keeps_other
        ]
        names = {
            name: f"{name}_right" if name in own else name
            for name in self.other.empty().columns
            if name not in merged and name == label_of(name)
        }
        check_distinct([*own, *names.values()])
        return {old: new for old, new in names.items() if wanted is None or new in wanted}

    def _make_empty(self) -> pl.DataFrame:
        return self.matching(None).empty


def _as_key(values: pl.Expr, dtypes: Sequence[pl.DataType], common: pl.DataType) -> pl.Expr:
    """In a type in which equal keys of both tables are alike. Its own type is the first."""
    if common.is_float() and any(dtype.is_integer() for dtype in dtypes):
        # As floats, long integers would match their neighbours.
        whole = pl.when(values == values.floor()).then(values) if dtypes[0].is_float() else values
        return whole.cast(pl.Int128, strict=False)
    # Each task numbers categories in its own way.
    return values.cast(pl.String if is_text(common) or common == pl.Null else common)
