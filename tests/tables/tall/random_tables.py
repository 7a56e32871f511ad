"""Random tables, and random operations on them, each with the query that means the same.

A query reads the table `f`, in which the further column `_n` numbers the rows.
"""

from datetime import date, timedelta
from random import Random

import duckdb
import polars as pl

from mrclient import datastore, tall

NAN, INF = float("nan"), float("inf")
OWN = "* exclude (_n)"
DUCKDB = duckdb.connect(config={"threads": 1})


class Draw:
    """A tall table, the same rows in memory, and a seeded source of operations on them."""

    def __init__(self, seed, folder):
        self.chance = chance = Random(seed)
        self.frame = frame = random_table(chance)
        self._names_made = 0
        batch_size = chance.choice([3, 11, 1000])
        if chance.random() < 0.5:
            part = folder / "part-00000.parquet"  # In a part of ours, NaN stays a float.
            frame.write_parquet(part, row_group_size=chance.choice([5, 1000]))
            self.t = tall(datastore(part, batch_size=batch_size))
        else:
            frame.write_csv(folder / "part-0.csv", null_value="NA")
            frame.clear().write_ipc(folder / "_schema")  # Without it, NaN would be missing.
            self.t = tall(datastore(folder / "part-0.csv", missing="NA", batch_size=batch_size))

    def answer(self, query):
        """DuckDB's. It gets categories as text, since that is how they sort."""
        DUCKDB.register("given", as_text(self.frame).with_row_index("_n").to_arrow())
        DUCKDB.execute("create or replace table f as from given")
        return pl.DataFrame(DUCKDB.sql(query).to_arrow_table())

    def new_name(self):
        self._names_made += 1
        return f"c{self._names_made}"

    def one(self, *choices):
        return self.chance.choice(choices)

    def some(self, choices, most):
        return self.chance.sample(choices, self.chance.randint(1, min(most, len(choices))))

    def names(self, test):
        return [column.name for column in self.frame if test(column)]

    def given(self, name):
        """A column, in one of the ways to give it."""
        return self.one(name, self.t[name], pl.col(name))

    def keys(self, most):
        """Columns or formulas of them, and the same in SQL."""
        return zip(*map(self._key, self.some(self.frame.columns, most)), strict=True)

    def _key(self, name):
        x, dtype = self.one(self.t[name], pl.col(name)), self.frame.schema[name]
        choices = [(self.given(name), name)] * 3 + [(x.is_null(), f"({name} is null)")]
        if dtype.is_integer():
            choices.append((x % 3, f"(({name} % 3 + 3) % 3)::bigint"))
        if dtype == pl.Date:
            choices.append((x.dt.month(), f"month({name})"))
        if dtype == pl.String:
            choices.append((x.cast(pl.String).str.len_chars(), f"length({name})"))
        return self.one(*choices)


def as_text(frame):
    return frame.cast({pl.Categorical: pl.String})


def random_table(chance):
    rows = chance.choice([0, 1, 7, 40, 40, 40, 90])

    def column(dtype, choices):
        gap = range(start := chance.randrange(rows + 1), start + chance.choice([0, 0, 3, 25]))
        values = [chance.choice([*choices, None]) for _ in range(rows)]
        return pl.Series([None if row in gap else v for row, v in enumerate(values)], dtype=dtype)

    quarters = [number / 4 for number in range(-20, 20)]  # Their sums are exact, so ties are.
    odd = chance.choice([[], [NAN, -0.0, INF], [NAN, -0.0, 0.0, -INF] * 9])
    extreme = chance.choice([[2**53 + 1, 2**53, -(2**31)], [2**63 - 1, 2**63 - 2, -(2**63)]])
    return pl.DataFrame(
        {
            "id": pl.Series(range(rows), dtype=pl.Int64),
            "tiny": column(pl.Int8, [-128, -3, 0, 2, 10, 127]),
            "plus": column(pl.UInt32, [0, 1, 2, 9, 2**32 - 1]),
            "huge": column(pl.Int64, [-1, 0, 5, *extreme]),
            "ratio": column(pl.Float64, quarters + odd),
            "word": column(pl.String, ["a", "B", "é", "two\nlines", "a,b"]),
            "kind": column(pl.Categorical, ["z", "y", "x"]),
            "flag": column(pl.Boolean, [True, False]),
            "born": column(pl.Date, [date(1969, 11, 1) + timedelta(17 * n) for n in range(9)]),
        }
    )


def is_number(column):
    return column.dtype.is_numeric()


def is_modest(column):
    """Whether floats can add up its values with no rounding."""
    return is_number(column) and not any(2**36 < abs(x) < INF for x in column.drop_nulls())


def listed(parts):
    return ", ".join(parts)


def select(d):
    names = list(dict.fromkeys([*d.some(d.frame.columns, 5), d.one(*d.names(is_number))]))
    t = d.one(d.t[names], d.t.select(*map(d.given, names)))
    return t, f"select {listed(names)} from f order by _n"


def rename(d):
    old = d.some(d.frame.columns, 3)
    new = dict(zip(old, d.one([d.new_name() for _ in old], old[::-1]), strict=True))
    names = (f"f.{name} as {new.get(name, name)}" for name in d.frame.columns)
    return d.t.rename(new), f"select {listed(names)} from f order by _n"


def drop(d):
    kept = d.one(*d.names(is_number))
    names = [name for name in d.some(d.frame.columns, 3) if name != kept]
    query = f"select * exclude ({listed(['_n', *names])}) from f order by _n"
    return d.t.drop(*map(d.given, names)), query


def _with_column(d, formula, sql, old):
    name = d.one(d.new_name(), old)
    columns = f"{OWN} replace ({sql} as {name})" if name == old else f"{OWN}, {sql} as {name}"
    return d.t.with_columns(**{name: formula}), f"select {columns} from f order by _n"


def compute(d):
    integers = d.names(lambda column: column.dtype.is_integer())
    names = d.one(integers, d.names(is_modest)) or integers or d.names(is_number)
    first, second = d.one(*names), d.one(*names)
    x, y = d.t[first], d.one(d.t[second], pl.col(second))
    are_whole = first in integers and second in integers
    a, b = (f"{name}::{'hugeint' if are_whole else 'double'}" for name in (first, second))
    choices = [
        (x + y, f"{a} + {b}"),
        (x - y, f"{a} - {b}"),
        (x * 60, f"{a} * 60"),
        (7 - x, f"7 - {a}"),
        (abs(x), f"abs({a})"),
        (pl.sum_horizontal(first, second), f"ifnull({a}, 0) + ifnull({b}, 0)"),
    ]
    if are_whole:
        remainder = f"({a} % nullif({b}, 0) + {b}) % nullif({b}, 0)"
        choices += [
            (x * y, f"{a} * {b}"),
            (x**2, f"{a} * {a}"),
            (x % y, remainder),
            (x // y, f"({a} - {remainder}) // nullif({b}, 0)"),
            (x.fill_null(-1000) - 1, f"ifnull({a}, -1000) - 1"),
        ]
    formula, sql = d.one(*choices)
    return _with_column(d, formula, f"({sql})::{'bigint' if are_whole else 'double'}", first)


def centre(d):
    name, method = d.one(*d.names(is_number)), d.one("min", "max", "count")
    dtype = d.frame.schema[name]
    x, value = d.t[name], f"(select {aggregate(method, name, dtype)} from f)"
    sql = f"({name}::hugeint - {value})::bigint" if dtype.is_integer() else f"{name} - {value}"
    return _with_column(d, x - getattr(x, method)(), sql, name)


def keep(d):
    name, limit, other = d.one(*d.names(is_number)), d.one(-3, 0, 2), d.one(*d.frame.columns)
    x = d.one(d.t[name], pl.col(name))
    condition, sql = d.one(
        (x > limit, f"{name} > {limit}"),
        (~(x <= limit) | pl.col(other).is_null(), f"not {name} <= {limit} or {other} is null"),
        (x.is_between(5, 4), "false"),
        (d.t[other] != d.t[other].min(), f"{other} != (select min({other}) from f)"),
    )
    return d.t.filter(condition), f"select {OWN} from f where {sql} order by _n"


def drop_nulls(d):
    keys, sql = d.one(tuple(d.keys(2)), (None, d.frame.columns))
    present = " and ".join(f"{each} is not null" for each in sql)
    return d.t.drop_nulls(keys), f"select {OWN} from f where {present} order by _n"


def _order(d):
    keys, sql = d.keys(2)
    descending = [d.one(True, False) for _ in keys]
    parts = (
        f"{each} {'desc' * down} nulls last" for each, down in zip(sql, descending, strict=True)
    )
    return keys, descending, f"{listed(parts)}, _n"


def sort(d):
    keys, descending, order = _order(d)
    return d.t.sort(keys, descending=descending), f"select {OWN} from f order by {order}"


def head(d):
    rows = d.one(0, 5, 30, 1000)
    return d.t.head(rows), f"select {OWN} from f order by _n limit {rows}"


def top_k(d):
    (keys, descending, order), k = _order(d), d.one(0, 1, 12, 30)
    t = d.t.top_k(k, keys, reverse=[not each for each in descending])
    return t, f"select {OWN} from f order by {order} limit {k}"


def top_k_by_group(d):
    (keys, descending, order), (groups, sql), k = _order(d), d.keys(2), d.one(0, 1, 2, 2, 9)
    t = d.t.top_k(k, keys, reverse=[not each for each in descending], group_by=groups)
    rank = f"row_number() over (partition by {listed(sql)} order by {order})"
    return t, f"select {OWN} from f qualify {rank} <= {k} order by {listed(sql)}, {order}"


def unique(d):
    keys, sql = d.one(tuple(d.keys(2)), tuple(d.keys(1)), (None, d.frame.columns))
    which, direction = d.one(("first", "asc"), ("last", "desc"))
    rank = f"row_number() over (partition by {listed(sql)} order by _n {direction})"
    return d.t.unique(keys, keep=which), f"select {OWN} from f qualify {rank} = 1 order by _n"


def value_counts(d):
    name, count, by_count = d.one(*d.frame.columns), d.new_name(), d.one(True, False)
    query = (
        f"select {name}, count(*) as {count} from f group by 1 order by {'2 desc,' * by_count} 1"
    )
    return d.t[name].value_counts(sort=by_count, name=count), query


def aggregate(method, x, dtype):
    """SQL for one of our methods. `var` and `std` need `_least`, the group's least value."""
    number = f"{x}::double" if dtype.is_float() else f"{x}::hugeint"
    if method in ("min", "max") and dtype.is_float():  # They skip NaN, unless there is no other.
        return f"ifnull({method}({x}) filter (not isnan({x})), max({x}))"
    if method in ("var", "std"):  # DuckDB refuses what is not finite, and rounds large integers.
        spread = f"({number} - _least)::double"
        function = "var_samp" if method == "var" else "stddev_samp"
        is_nan = f"count({x}) > 1 and not bool_and(isfinite({number}::double))"
        return f"if({is_nan}, 'nan'::double, {function}(if(isfinite({spread}), {spread}, null)))"
    if method == "median" or method.startswith("p"):
        return quantile(0.5 if method == "median" else float(method[1:]) / 100, "linear", x, dtype)
    return {
        "sum": f"ifnull(sum({number}), 0)" + "::bigint" * (not dtype.is_float()),
        "mean": f"make_timestamp(floor(avg(epoch_us({x})))::bigint)"
        if dtype == pl.Date
        else f"sum({number}) / count({x})",
        "n_unique": f"count(distinct {x})",
        "last": f"last({x} order by _n)::double",
    }.get(method, f"{method}({x})")


def quantile(fraction, interpolation, x, dtype):
    x = f"epoch_us({x})::double" if dtype == pl.Date else f"{x}::double"
    place = f"((count({x}) - 1) * {fraction}::double)"
    low, high, nearest = (
        f"list({x} order by {x})[greatest({rounded}({place})::int, 0) + 1]"
        for rounded in ("floor", "ceil", "round")
    )
    # Between values that are not finite, DuckDB's own answer is often NaN.
    linear = (
        f"case when {place} % 1 = 0 then {low} when isfinite({low} + {high}) "
        f"then quantile_cont({x}, {fraction}) else {low} + {high} end"
    )
    answers = {
        "lower": low,
        "higher": high,
        "nearest": nearest,
        "midpoint": f"({low} + {high}) / 2",
    }
    answer = answers.get(interpolation, linear)
    return f"make_timestamp(({answer})::bigint)" if dtype == pl.Date else answer


def with_least(x, dtype, keys=("1",)):
    least = f"min({x}::{'double' if dtype.is_float() else 'hugeint'})"
    if dtype in (pl.String, pl.Categorical, pl.Date):
        return "f"
    return f"(select *, {least} over (partition by {listed(keys)}) as _least from f)"


def methods_for(dtype):
    methods = ["count", "min", "max", "n_unique"]
    if dtype not in (pl.String, pl.Categorical):
        methods += ["mean", "median"]
    return methods + ["sum", "std", "var"] * (dtype.is_numeric() or dtype == pl.Boolean)


def _summary(d, x, methods):
    keys, sql = d.keys(2)
    dtype = d.frame.schema[x]
    labelled = {d.new_name(): (lambda v: v[-1]) if each == "last" else each for each in methods}
    t = d.t.group_summary(keys, labelled, d.given(x))
    parts = [*sql, "count(*)", *(aggregate(each, x, dtype) for each in methods)]
    names = [d.new_name() for _ in parts]
    columns = listed(f"{part} as {name}" for part, name in zip(parts, names, strict=True))
    query = f"select {columns} from {with_least(x, dtype, sql)} group by {listed(sql)}"
    return t.rename(dict(zip(t.columns, names, strict=True))), f"{query} order by {listed(sql)}"


def exact_summary(d):
    """It leaves out what is rounded, since later ties would then be a matter of luck."""
    x = d.one(*d.names(is_number))
    methods = ["count", "min", "max", "n_unique"]
    if is_modest(d.frame[x]) or d.frame[x].dtype.is_integer():
        methods += ["sum"]
    return _summary(d, x, d.some(methods + ["median", "last"] * is_modest(d.frame[x]), 3))


def summary(d):
    x = d.one(*d.frame.columns)
    methods = methods_for(d.frame.schema[x])
    if is_number(d.frame[x]) and not is_modest(d.frame[x]):
        methods.remove("sum")
    return _summary(d, x, methods + ["p0", "p12.5", "p90", "p100"] * ("median" in methods))


def histogram(d):
    x, edges = d.one(*d.names(is_number)), d.one([-1, 0, 0.5, 3], [-INF, 0, 127], [2, 9])
    bins = (f"('{edges[n]}'::double, '{edges[n + 1]}'::double)" for n in range(len(edges) - 1))
    inside = f"{x} >= low and ({x} < high or {x} = high and high = {edges[-1]})"
    query = f"""select low, high, count(_n) as count from (values {listed(bins)}) bins(low, high)
        left join f on {inside} group by all order by low"""
    return d.t.histogram(d.given(x), edges), query


def describe(d):
    x = d.one(*d.names(is_number))
    methods = ["count", "mean", "std", "min", "p25", "p50", "p75", "max"]
    cells = [f"({aggregate(each, x, d.frame.schema[x])})::double" for each in methods]
    cells.insert(1, f"count(*) - count({x})")
    query = f"select unnest([{listed(cells)}]) as {x} from {with_least(x, d.frame.schema[x])}"
    return d.t.describe()[[x]], query


LINKS = [select, rename, drop, compute, centre, keep, drop_nulls, sort, head, top_k]
LINKS += [top_k_by_group, unique, value_counts, exact_summary]
"""Their answers are exact, so others can follow them."""
ENDS = [summary, histogram, describe]
