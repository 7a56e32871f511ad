"""Numbers are never silently ordered as text."""

import re

import polars as pl
import pytest

from mrclient import concat, datastore, gather, tall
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
    "computed": lambda t: gather(t["v"].fill_null(t["v"]).max()),
    "by a selector": lambda t: gather(t.select(pl.all().fill_null(pl.all()))["v"].max()),
    "chosen": lambda t: gather(t.select(w=pl.when(pl.col("k") == "a").then("v"))["w"].max()),
    "through a list": lambda t: gather(t.select(pl.concat_list("v"))["v"].list.first().max()),
    "computed key": lambda t: gather(t.top_k(1, pl.coalesce("v", "v")))["v"][0],
    "key of a full join": lambda t: gather(
        t.select(w=pl.lit(None, t.schema["v"])).join(t, {"w": "v"}, "full")["w"].max()
    ),
}


def column(*cells):
    return "k,v\n" + "".join(f"a,{cell}\n" for cell in cells)


@pytest.mark.parametrize("way", LARGEST)
def test_it_is_refused_and_each_advice_works(table_of, way):
    text, largest = column(9, 100, "12a"), LARGEST[way]
    with pytest.raises(
        TableError, match=r"csv:4: '12a' in column 'v' makes it text, in which '100' comes"
    ):
        largest(table_of(text))
    assert largest(table_of(text, types={"v": float}, missing="12a")) == 100
    assert largest(table_of(text, types={"v": str})) == "9"


@pytest.mark.parametrize(
    "cells", [(9, 100, "07"), (9, 100, "many", "few"), ("$9", "$100", "free", "ask")]
)
def test_whatever_made_the_column_text(table_of, cells):
    with pytest.raises(TableError, match=f"'{cells[2]}' in column 'v' makes it text"):
        gather(table_of(column(*cells))["v"].min())


@pytest.mark.parametrize(
    "cells",
    [
        *(("9kg", "100kg"), ("9*", "100*", 20), ("9:05", "10:00"), ("$9K", "$100K")),
        *(('"10,000+"', "500+"), ("9 days 00:00:00", "100 days 00:00:00"), ("5-9", "10-14")),
        *(("Dec-19", "Jan-20"), ("Jan 2020", "Feb 2020"), ("12/2019", "01/2020")),
        *(
            ("09:00 AM", "01:00 PM"),
            ("9am", "1pm"),
            ("12-15-18", "01-02-19"),
            ("9.5-10.0", "10.0-10.5"),
            ("900 sq ft", "1200 sq ft"),
            ("01Apr2018", "01Jan2018"),
            ("2024-9", "2024-10"),
        ),
        ('"Friday, April 05, 2019"', '"Monday, April 01, 2019"'),
        ("Fri Apr 05 20:10:00 +0000 2019", "Mon Apr 01 20:10:00 +0000 2019"),
        ("12/31/2018 19:04 EST", "01/01/2019 19:04 EST"),
    ],
)
def test_numbers_and_dates_that_are_not_read_as_such(table_of, cells):
    first = re.escape(cells[0].strip('"'))
    with pytest.raises(TableError, match=rf"csv:2: '{first}' .* makes it text.*first compute"):
        gather(table_of(column(*cells))["v"].max())


def test_computing_numbers_or_dates_first(table_of):
    weights, months = table_of(column("9kg", "100kg")), table_of(column("Dec-19", "Jan-20"))
    assert gather(weights["v"].str.extract(r"(\d+)").cast(int).max()) == 100
    assert gather(months["v"].str.to_datetime("%b-%y").max()).year == 2020


@pytest.mark.parametrize(
    "cells",
    [
        *(("10.0.12.5", "9.1.20.7"), ("02.55.87.55.39", "03.11.12.13.14"), ("1.2.10", "1.3.9")),
        *(("49-50-44", "60-16-13"), ("MAR001", "MAR002"), ("1012 AM", "1013 AP")),
        *(("400622", "4009de", "405ea7"), ("+353 1 234 5678", "+44 20 7946 0958")),
        ("+353129662679", "+44201005641"),
    ],
)
def test_codes_are_ordered_as_text(table_of, cells):
    assert gather(table_of(column(*cells))["v"].max()) == cells[-1]


def test_computed_text_is_judged_by_what_it_has_become(table_of):
    assert gather(table_of(column(501, "02134", 10001))["v"].str.zfill(5).max()) == "10001"
    months = table_of(column("Dec-2019", "Jan-2020"))
    assert gather(months[months["v"].str.slice(-4) >= "2020"]["v"]).to_list() == ["Jan-2020"]
    for options in {}, {"types": {"v": str}}:
        sizes = table_of(column("sent 9 bytes", "sent 100 bytes"), **options)
        sizes = (
            sizes.select(words=sizes["v"].str.split(" ")).rename({"words": "w"})["w"].list.get(1)
        )
        assert gather(sizes.cast(int).max()) == 100
        if options:
            assert gather(sizes.max()) == "9"
            continue
        with pytest.raises(TableError, match="computed from 'v', '100' comes before '9'; cast"):
            sizes.max()


def test_a_mended_copy_does_not_vouch_for_the_column(table_of):
    t = table_of(column(9, 100, "12a"))
    both = t.with_columns(w=t["v"].str.zfill(3))
    for keys in ["v", "w"], ["w", "v"]:
        with pytest.raises(TableError, match="'12a' in column 'v' makes it text"):
            gather(both.sort(keys))
    with pytest.raises(TableError, match="'12a' in column 'v' makes it text"):
        concat([t, t.with_columns(t["v"].str.zfill(3))])["v"].max()


def test_strings_within_a_struct_or_list_of_a_file(table_of, tmp_path):
    frame = pl.DataFrame({"s": [{"v": "9"}, {"v": "100"}], "l": [["9"], ["100"]]})
    for part in pl.col("s").struct.field("v"), pl.col("l").list.first():
        with pytest.raises(TableError, match=r"'100' comes before '9'; cast it, .* in types="):
            table_of(frame).select(w=part)["w"].max()
        assert gather(table_of(frame).select(w=part.cast(int))["w"].max()) == 100
        assert gather(table_of(frame, types=frame.schema).select(w=part)["w"].max()) == "9"
    saved = tall(datastore(tall(frame).write(tmp_path / "out.jsonl")))
    with pytest.raises(TableError, match="'100' comes before '9'; cast it"):
        saved["s"].struct.field("v").max()
    assert gather(table_of(frame).describe())["s"][0] == "2"


def test_serial_numbers_that_grow_longer_after_the_first_cells(table_of):
    with pytest.raises(TableError, match="a longer number, further on"):
        table_of(pl.DataFrame({"v": map(str, range(80_000, 101_000))}))["v"].max()


def test_strings_in_parquet(table_of):
    frame = pl.DataFrame({"v": ["9", "100", ".."]})
    with pytest.raises(TableError, match="column 'v' is text, in which '100' comes before '9'"):
        table_of(frame)["v"].max()
    assert gather(table_of(frame, types={"v": float}, missing="..")["v"].max()) == 100


def test_a_first_file_too_small_to_tell(tmp_path):
    (tmp_path / "1.csv").write_text(column("12a"))
    (tmp_path / "2.csv").write_text(column(9, 100))
    with pytest.raises(TableError, match="'12a' in column 'v' makes it text"):
        tall(datastore(tmp_path))["v"].max()


def test_dates_that_a_word_made_text(table_of):
    text = column("12/31/2023", "1/5/2024", "TBD")
    with pytest.raises(TableError, match=r"'TBD' .* makes it text.*out of order.*datetime"):
        gather(table_of(text)["v"].max())
    assert gather(table_of(text, types={"v": "datetime"}, missing="TBD")["v"].max()).year == 2024


def test_a_code_that_comes_after_the_head(table_of, monkeypatch):
    monkeypatch.setattr(text_source, "HEAD_BYTES", 6)
    with pytest.raises(TableError, match="'07' in column 'v' makes it text"):
        gather(table_of(column(9, 100, "07"))["v"].max())


@pytest.mark.parametrize(
    "comparison",
    [
        lambda t: t[t["v"] > "60"],
        lambda t: t.filter(pl.col("v").str.strip_chars().is_between(pl.lit("5"), pl.lit("99"))),
        lambda t: t.select(pl.max_horizontal("v", pl.lit("60"))).filter(pl.col("v") == "9"),
    ],
)
def test_comparisons_are_refused_too(table_of, comparison):
    text = column(9, 100, "12a")
    with pytest.raises(TableError, match="'12a' in column 'v' makes it text"):
        comparison(table_of(text))
    assert gather(comparison(table_of(text, types={"v": str})))["v"].to_list() == ["9"]


@pytest.mark.parametrize("partition_by", [(), "k", "v"])
@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_after_it_is_written_and_read_back(table_of, tmp_path, format, partition_by):
    def written(table, name, **options):
        return tall(
            datastore(table.write(tmp_path / name, format, partition_by=partition_by), **options)
        )

    text = column(100, "12a", 9)
    twice = written(written(table_of(text), "once"), "twice")
    assert gather(twice).equals(gather(table_of(text)))
    assert gather(twice["k"].max()) == "a"
    with pytest.raises(TableError, match="text, in which '100' comes before"):
        twice["v"].max()
    as_numbers = written(twice, "numbers", types={"v": float}, missing="12a")
    assert gather(as_numbers["v"].max()) == 100
    assert gather(written(twice, "text", types={"v": str})["v"].max()) == "9"


@pytest.mark.parametrize("odd", ["12a", "unknown", "-"])
def test_the_names_of_folders(tmp_path, odd):
    for cell in 9, 100, odd:
        (tmp_path / f"v={cell}").mkdir()
        (tmp_path / f"v={cell}" / "t.csv").write_text("k\na\n")
    with pytest.raises(TableError, match="column 'v' is text, in which '100' comes before"):
        tall(datastore(tmp_path))["v"].max()
    assert gather(tall(datastore(tmp_path, types={"v": float}, missing=odd))["v"].max()) == 100


def test_text_whose_order_is_not_in_doubt(table_of):
    assert gather(table_of(column("01234", 90210, 10001))["v"].max()) == "90210"
    assert gather(table_of(column(9, 1984, "Up", "Jaws", "Big"))["v"].max()) == "Up"
    assert gather(table_of(column("09:05", "10:00"))["v"].max()) == "10:00"
    assert gather(table_of(column("9.1.1.1", "10.0.0.1", "3f2a9c"))["v"].max()) == "9.1.1.1"
    for cells in (
        ("2019-12", "2020-01"),
        ("1A9", "1B2"),
        ("12 Elm St", "9 Main St"),
        ("Market 1", "Market 2"),
        ("k10", "k9"),
    ):
        assert gather(table_of(column(*cells))["v"].max()) == cells[1]
    tickets = table_of(column(9, 100, "12a"))
    assert gather(tickets.select(pl.col("v").str.zfill(3))["v"].max()) == "12a"
    assert gather(tickets["v"].cast(float, strict=False).max()) == 100
    assert gather((tickets["v"].str.len_chars() > 1).sum()) == 2
    is_odd = pl.when(pl.col("v") == "12a").then(pl.lit("odd")).otherwise(pl.lit("plain"))
    assert gather(tickets.select(w=is_odd)["w"].max()) == "plain"
    assert gather(tickets.select(pl.all().str.strip_chars())["k"].max()) == "a"
    assert gather(tickets["v"].cast(pl.Enum(["9", "12a", "100"])).max()) == "100"
    pieces = tickets["v"].str.split("0").list.eval(pl.element().str.len_chars() > 0)
    flags = pl.struct("v", n=1).struct.with_fields(pl.field("n") > 0).struct.field("n")
    assert gather(tickets.filter(flags).count()) == 3
    assert gather(pieces.list.sum().sum()) == 3
    assert gather(tickets.sort("k"))["v"].to_list() == ["9", "100", "12a"]


def test_a_description_leaves_out_extremes_that_would_be_wrong(table_of):
    found = gather(table_of(column(9, 100, "12a")).describe())
    rows = {statistic: cells for statistic, *cells in found.rows()}
    assert (rows["count"], rows["max"]) == (["3", "3"], ["a", None])
