"""Numbers are never silently ordered as text."""

import polars as pl
import pytest

from mrclient import concat, gather
from mrclient.tables.datastore import text_source
from mrclient.tables.datastore.source import TableError

LARGEST = {
    "max": lambda t: gather(t["v"].max()),
    "sort": lambda t: gather(t.sort("v", descending=True))["v"][0],
    "top of a group": lambda t: gather(t.top_k(1, "v", group_by="k"))["v"][0],
    "summary": lambda t: gather(t.group_summary("k", "max", "v"))["max_v"][0],
    "renamed": lambda t: gather(t[t["k"] == "a"].rename({"v": "w"})["w"].max()),
    "copied": lambda t: gather(t.select(w=t["v"]).unique().top_k(1, "w"))["w"][0],
    "joined": lambda t: gather(t.join(t, "k")["v_right"].max()),
    "concatenated": lambda t: gather(concat([t, t])["v"].max()),
}


def column(*cells):
    return "k,v\n" + "".join(f"a,{cell}\n" for cell in cells)


@pytest.mark.parametrize("way", LARGEST)
def test_it_is_refused_and_each_advice_works(table_of, way):
    text, largest = column(9, 100, "12a"), LARGEST[way]
    with pytest.raises(TableError, match=r"csv:4: '12a' in column 'v' makes it text, in which 100"):
        largest(table_of(text))
    assert largest(table_of(text, types={"v": float}, missing="12a")) == 100
    assert largest(table_of(text, types={"v": str})) == "9"


@pytest.mark.parametrize(
    "cells", [(9, 100, "07"), (9, 100, "many", "few"), ("$9", "$100", "free", "ask")]
)
def test_whatever_made_the_column_text(table_of, cells):
    with pytest.raises(TableError, match=f"'{cells[2]}' in column 'v' makes it text"):
        gather(table_of(column(*cells))["v"].min())


@pytest.mark.parametrize("cells", [("9kg", "100kg"), ("9*", "100*", 20), ("9:05", "10:00")])
def test_numbers_with_something_after_them(table_of, cells):
    with pytest.raises(TableError, match=f"'{cells[0][0]}.* makes it text"):
        gather(table_of(column(*cells))["v"].max())


def test_dates_that_a_word_made_text(table_of):
    text = column("12/31/2023", "1/5/2024", "TBD")
    with pytest.raises(TableError, match=r"'TBD' .* makes it text.*datetime"):
        gather(table_of(text)["v"].max())
    assert gather(table_of(text, types={"v": "datetime"}, missing="TBD")["v"].max()).year == 2024


def test_a_code_that_comes_after_the_head(table_of, monkeypatch):
    monkeypatch.setattr(text_source, "HEAD_BYTES", 6)
    with pytest.raises(TableError, match="'07' in column 'v' makes it text"):
        gather(table_of(column(9, 100, "07"))["v"].max())


def test_text_whose_order_is_not_in_doubt(table_of):
    assert gather(table_of(column("01234", 90210, 10001))["v"].max()) == "90210"
    assert gather(table_of(column(9, 1984, "Up", "Jaws", "Big"))["v"].max()) == "Up"
    assert gather(table_of(column("09:05", "10:00"))["v"].max()) == "10:00"
    assert gather(table_of(column("9.1.1.1", "10.0.0.1", "3f2a9c"))["v"].max()) == "9.1.1.1"
    tickets = table_of(column(9, 100, "12a"))
    assert gather(tickets.select(pl.col("v").str.zfill(3))["v"].max()) == "12a"
    assert gather(tickets.sort("k"))["v"].to_list() == ["9", "100", "12a"]


def test_a_description_leaves_out_extremes_that_would_be_wrong(table_of):
    found = gather(table_of(column(9, 100, "12a")).describe())
    rows = {statistic: cells for statistic, *cells in found.rows()}
    assert (rows["count"], rows["max"]) == (["3", "3"], ["a", None])
