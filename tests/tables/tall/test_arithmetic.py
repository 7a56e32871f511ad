"""Each way in which polars would wrap around gives the right answer, or an error."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest

from dfswire.errors import BadRequest
from mrclient import gather, tall
from mrclient.tables.tall import expression_tree

FRAME = pl.DataFrame(
    {
        "tiny": pl.Series([127], dtype=pl.Int8),
        "least": [-(2**63)],
        "most": [2**63 - 1],
        "unsigned": pl.Series([2**64 - 1], dtype=pl.UInt64),
        "at": pl.Series([datetime(2200, 1, 1, 10)], dtype=pl.Datetime("ns")),
        "took": [timedelta(days=10**8)],
    }
)
tiny, least, most, unsigned, at, took = map(pl.col, FRAME.columns)
pair = pl.concat_list(tiny, tiny)


def computed(formula):
    return gather(tall(FRAME).select(formula)).row(0)[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (at.dt.hour() * 60, 600),
        (pl.lit(100) * 100 * tiny, 1_270_000),
        (tiny.round_sig_figs(2), 130),
        (pl.when(tiny > 0).then(tiny).otherwise(0) * 2, 254),
        (most + least, -1),
        (most % (2**62 + 2**61 + 1), (2**63 - 1) % (2**62 + 2**61 + 1)),
        (unsigned % -2, -1),
        (unsigned // 2, 2**63 - 1),
        (most.cast(pl.Int128) * 4, 2**65 - 4),
        (pl.mean_horizontal(most, most), 2.0**63),
        (pl.mean_horizontal(pl.col("most", "unsigned")), 1.5 * 2.0**63),
        (pair * 2, [254, 254]),
        (pair.list.eval(pl.element() + 1), [128, 128]),
        (pl.struct(tiny, half=0.5) * 2, {"tiny": 254, "half": 1.0}),
        (at + pl.duration(weeks=1, days=tiny, hours=2, minutes=3), datetime(2200, 5, 15, 12, 3)),
        (at.dt.date() - date(2199, 12, 30), timedelta(days=2)),
        (at.dt.date().dt.offset_by("100y"), date(2300, 1, 1)),
        (at.dt.cast_time_unit("ms").dt.offset_by("100y"), datetime(2300, 1, 1, 10)),
        (at.dt.time() - at.dt.time(), timedelta(0)),
        (-took * 0.5, timedelta(days=-(10**8) // 2)),
        (took * pl.lit(None, pl.Int64), None),
    ],
    ids=str,
)
def test_what_fits_is_exact(formula, expected):
    assert computed(formula) == expected


@pytest.mark.parametrize(
    "formula",
    [
        *(most + 1, least - 1, most * 2, tiny**10, -least, abs(least), least // -1),
        *(least.truncdiv(-1), unsigned + 0, pl.lit(2**62) * 4, most.cast(pl.Int128) ** 3),
        (tiny * 2**25) * (tiny * 2**25),
        pl.sum_horizontal(most, tiny),
        pl.concat_list(most, tiny).list.sum(),
        pl.concat_list(least, most).list.diff(),
        pl.concat_arr(most, most).arr.sum(),
        pl.concat_arr(most, most).arr.dot(pl.concat_arr(most, most)),
        pl.from_epoch(most),
        *map(pl.sql_expr, ["most + 1", "least - 1", "-least"]),
        pl.duration(days=most),
        pl.duration(days=tiny * 1000, time_unit="ns"),
        at + pl.duration(days=50_000, time_unit="ns"),
        at - pl.lit(datetime(1700, 1, 1), pl.Datetime("ns")),
        at.dt.offset_by("100y"),
        *(took + took, took * 2, took * 2.0),
    ],
    ids=str,
)
def test_what_does_not_fit_is_an_error(formula):
    with pytest.raises(BadRequest, match="does not fit"):
        computed(formula)


@pytest.mark.parametrize("method", ["sum", "product", "cum_sum", "cum_prod", "diff"])
def test_what_cannot_be_checked_is_refused(method):
    with pytest.raises(BadRequest, match="could wrap"):
        computed(pair.list.eval(getattr(pl.element(), method)()))


def test_every_branch_is_computed_so_choose_the_rows_first():
    x = pl.col("x")
    t = tall(pl.DataFrame({"x": [1, 2**63 - 1]}))
    with pytest.raises(BadRequest, match="does not fit"):
        gather(t.select(pl.when(x < 9).then(x * 2).otherwise(0)))
    assert gather(t.select(pl.when(x < 9).then(x).otherwise(0) * 2)["x"]).to_list() == [2, 0]


def test_values_of_the_whole_table_do_not_wrap():
    t = tall(FRAME)
    assert gather(t["tiny"].max() * 2, t["most"].sum() * 4) == (254, 2**65 - 4)
    for value in (t["most"].max() + 1, t["most"] + t["tiny"].sum(), t["took"].max() * 2):
        with pytest.raises(BadRequest, match="does not fit"):
            gather(value)


def test_nanoseconds_that_do_not_fit_are_not_missing():
    t = tall(pl.DataFrame({"day": [date(1970, 1, 2), None, date(2500, 1, 1)]}))
    for way in (
        lambda day: day.dt.epoch("ns"),
        lambda day: (day - date(1970, 1, 1)).dt.total_nanoseconds(),
    ):
        assert gather(way(t.head(2)["day"])).to_list() == [86_400 * 10**9, None]
        with pytest.raises(BadRequest, match="does not fit"):
            gather(way(t["day"]))


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_degrees_of_freedom(rows):
    x = pl.Series("x", [1, 2, None, 100])[:rows]
    column = tall(x.to_frame())["x"]
    found = gather(column.std(ddof=0), column.var(ddof=0), column.var(ddof=2))
    assert found == pytest.approx((x.std(ddof=0), x.var(ddof=0), x.var(ddof=2)))


def test_decimals_keep_their_digits():
    x, t = pl.col("x"), tall(pl.DataFrame({"x": ["0.1"]}).cast(pl.Decimal(9, 1)))
    assert gather(t.select(a=x / 4, b=(x * x).cast(pl.String))).row(0) == (0.025, "0.01")


def test_a_polars_that_serializes_in_another_way_is_refused(monkeypatch):
    monkeypatch.setattr(expression_tree, "_tree_of", lambda _: {"Binary": ["Plus", 1, 2]})
    with pytest.raises(BadRequest, match="cannot check the arithmetic"):
        expression_tree.name_of(tiny + tiny)


def test_clipping_integers_to_fractions():
    v = tall(pl.DataFrame({"v": [1, 2, 3, 10]}))["v"]
    clipped = gather(v.clip(v.quantile(0.1), v.quantile(0.9)))
    assert clipped.to_list() == pytest.approx([1.3, 2, 3, 7.9])
    assert gather(v.clip(upper_bound=2.5)).to_list() == [1, 2, 2.5, 2.5]
    assert gather(v.clip(2)).dtype == pl.Int64
