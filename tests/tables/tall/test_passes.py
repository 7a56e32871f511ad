"""What is read, and how often."""

import polars as pl
import pytest

from mrclient import gather

ROWS = 300


@pytest.fixture
def t(table_of, reads):
    lines = "".join(f"{n % 3},{n},{n * 2},note {n}\n" for n in range(ROWS))
    return table_of("key,x,y,note\n" + lines, batch_size=50)


def rows_read(reads):
    return sum(height for _, height in reads)


def columns_read(reads):
    return {name for names, _ in reads for name in names}


def test_nothing_is_read_until_it_is_gathered(t, reads):
    lazy = t.with_columns(z=t["x"] - t["x"].mean()).sort("z").group_summary("key", "median", "z")
    assert "median_z" in repr(lazy)
    assert reads == []


def test_one_pass_serves_many_answers(t, reads):
    mean, median, groups, top, bins, rows, first = gather(
        t["x"].mean(),
        t["y"].median(),
        t.group_summary("key", ["sum", "median", len], "x").sort("sum_x", descending=True),
        t.top_k(2, "x")["y"],
        t.histogram("x", [0, 100, 300]),
        t[t["x"] > 297],
        t.head(1),
        maps=4,
    )
    assert (mean, median, groups["key"].to_list()) == (149.5, 299, [2, 1, 0])
    assert (top.to_list(), bins["count"].to_list()) == ([598, 596], [100, 200])
    assert (rows["x"].to_list(), first["x"].to_list()) == ([298, 299], [0])
    assert rows_read(reads) == ROWS


def test_the_mean_of_the_whole_table_takes_one_more_pass(t, reads):
    scores = gather((t["x"] - t["x"].mean()) / t["x"].std(), maps=5)
    x = pl.Series(range(ROWS))
    assert scores.to_list() == pytest.approx(((x - x.mean()) / x.std()).to_list())
    assert rows_read(reads) == 2 * ROWS
    assert columns_read(reads) == {"x"}


@pytest.mark.parametrize(
    ("ask", "columns"),
    [
        (lambda t: t.count(), set()),
        (lambda t: t.with_columns(z=t["y"] + 1).filter(pl.col("key") > 0)["x"], {"key", "x"}),
        (lambda t: t.with_columns(x=t["y"])["x"].sum(), {"y"}),
        (lambda t: t.sort("x")["y"], {"x", "y"}),
        (lambda t: t.group_summary("key", "max")["max_y"], {"key", "y"}),
        (lambda t: t.join(pl.DataFrame({"key": [1], "x": [7]}), "key")["x_right"], {"key"}),
    ],
)
def test_only_the_columns_needed_are_read(t, reads, ask, columns):
    gather(ask(t))
    assert (columns_read(reads), rows_read(reads)) == (columns, ROWS)


def test_head_stops_reading(t, reads):
    assert gather(t[t["x"] >= 60]["y"].head(2)).to_list() == [120, 122]
    assert (columns_read(reads), rows_read(reads)) == ({"x", "y"}, 100)


def test_a_selector_sees_every_column(t):
    assert gather(t.select(pl.nth(2))["y"].max()) == 598
    assert gather(t.select(z=pl.sum_horizontal(pl.col(pl.Int64)))["z"].max()) == 2 + 299 + 598


@pytest.mark.parametrize("maps", [1, 4])
def test_a_late_row_changes_a_type_that_the_plan_was_written_for(table_of, maps, tmp_path):
    def late():
        return table_of("key,x,gap\n" + "a,1,\n" * 300_000 + "b,0.5,4\n" + "a,1,\n" * 100_000)

    t = late()
    assert "Int64" in repr(t["x"])
    sums, centred = gather(t.group_summary("key", "sum"), (t["x"] - t["x"].min()).max(), maps=maps)
    assert (sums.rows(), centred) == ([("a", 400_000, 400_000.0, 0), ("b", 1, 0.5, 4)], 0.5)
    late().top_k(1, "x", reverse=True).write(tmp_path / "out", maps=maps)
    assert pl.read_csv(tmp_path / "out" / "*.csv").rows() == [("b", 0.5, 4)]
