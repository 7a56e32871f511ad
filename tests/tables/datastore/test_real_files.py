"""Tables as other programs, and we, save them."""

import gzip
import io
import json
import zipfile
from datetime import date

import duckdb
import polars as pl
import pyarrow
import pytest

from dfslab.samples import open_flights
from dfswire.errors import BadRequest
from mrclient import gather, tall
from mrclient.tables.datastore.datastore import datastore
from mrclient.tables.datastore.source import TableError


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("a,b\n1,2\n,\n", {"name": "part-00000.csv"}, [(1, 2), (None, None)]),
        ("a,b\n,\n\n1,2\n", {"empty_rows": True}, [(None, None), (1, 2)]),
        ("a,b\n,\n1,2\n,", {"empty_rows": False}, [(1, 2)]),
        ('a,b\n1,2\n"",\n', {}, [(1, 2), (None, None)]),
        ("a\n1\n-999\n", {"missing": -999.0}, [(1,), (None,)]),
        ("a\n1\n-999\n-999.0\n", {"missing": "-999.00"}, [(1,), (None,), (None,)]),
        ("a,b\n1,2\n3\n", {"short_rows": True}, [(1, 2), (3, None)]),
        ("a,b\n1,x,5\n2,y,6\n", {}, [(1, "x", 5), (2, "y", 6)]),
        ('"","a"\n"1",5\n"2",6\n', {}, [(1, 5), (2, 6)]),
        ("a,b,a\n1,2,3\n", {"select": "a_2"}, [(3,)]),
        ("a,b\tc\n1,x\t2\n", {"name": "t.tsv"}, [("1,x", 2)]),
        ("k,n\nA,1\nTotal,1\nA,1\nTotal,1\n", {"totals": "skip"}, [("A", 1)] * 2),
        ('k,n\n"a\nTotal,3\n",1\n', {"delimiter": ","}, [("a\nTotal,3\n", 1)]),
        (
            '{"a": -999.0}\n{"a": NaN}\n{"a": 1}',
            {"name": "t.json", "missing": -999},
            [(None,), (None,), (1,)],
        ),
    ],
)
def test_rows(store, as_tasks, content, options, rows):
    assert store(content, **options).read_all().rows() == rows
    assert as_tasks(store(content, **options), range(3, 60, 3))[0].rows() == rows


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("a\n9\n100\nabout ten\n", "t.csv", ":4: 'about ten'"),
        ("a\n9\n100\n" + "unknown\n" * 5, "t.csv", ":4: 'unknown'"),
        ("k,a\nx,USD 9\ny,USD 100\n", "t.csv", ":2: 'USD 9'"),
        ("k,n\na,1\nb,2\nTotal,3\nSource: us\n", "t.csv", ":4: .*counted twice"),
        (gzip.compress(b"k,n\n" + b"a,1\n" * 70_000 + b"Total,3\nb,1\n"), "t.csv.gz", "twice"),
        ("k,n\nA,1\nTotal,1\nA,1\nTotal,1\n", "t.csv", ":3: .*counted twice"),
        ("a,b\nx,y\n\ufeffa,b\nz,y\n", "t.csv", ":3: the header comes again"),
        ("a\tb\r\n1\t2\r\n\t\r\n".encode("utf-16"), "t.csv", ":3: this row is empty"),
        ("a,b\n1,2\n,\n", "part-list.csv", ":3: this row is empty"),
        ("a,b;c\nx,y;z\n", "t.csv", "delimiter="),
        ('[{"a": 1}]', "t.json", "JSON array"),
        ("ORC", "t.orc", "is ORC"),
    ],
    ids=range(12),
)
def test_refusals(store, content, name, message):
    with pytest.raises(TableError, match=message):
        store(content, name).read_all()


@pytest.fixture(scope="module")
def flights():
    with open_flights() as data:
        table = pl.read_csv(b"".join(data.readlines(200_000)), null_values="NA")
    table = table.select(pl.col(pl.Int64), "carrier")
    return pl.concat([table.sample(200, seed=1), table.filter(pl.col("arr_delay").is_null())])


@pytest.mark.parametrize(
    ("how", "options"),
    [
        ({"sep": ";", "decimal": ","}, {}),
        ({"sep": "\t", "encoding": "utf-16"}, {}),
        ({"encoding": "utf-8-sig", "lineterminator": "\r\n"}, {}),
        ({"na_rep": "NaN", "quoting": 1}, {}),
        ({"na_rep": "-999.0"}, {"missing": -999}),
        ({"na_rep": ".."}, {"missing": ".."}),
        ({"compression": "zip"}, {}),
        ({"compression": "gzip"}, {}),
    ],
)
def test_the_flights_as_pandas_saves_them(flights, tmp_path, as_tasks, how, options):
    flights.to_pandas().to_csv(tmp_path / "t.csv", **how)
    found, _ = as_tasks(datastore(tmp_path / "t.csv", **options), [5000])
    assert found.drop("column_1").rows() == flights.rows()


@pytest.mark.parametrize("columns", [["a", "b"], ["a"]])
@pytest.mark.parametrize("place", [0, 1, 40_000])
def test_a_row_of_missing_values_is_never_lost_or_invented(store, as_tasks, columns, place):
    full = pl.DataFrame({"a": range(100_000, 140_000), "b": "x"})[columns]
    table = pl.concat([full[:place], full.clear(1), full[place:]])
    text = table.write_csv().encode()
    for content, name in (text, "t.csv"), (gzip.compress(text, 1), "t.csv.gz"):
        with pytest.raises(TableError, match=f":{place + 2}: this row is empty"):
            as_tasks(store(content, name), [len(text) - 2])
    assert store(text, empty_rows=True).read_all().equals(table)


TOTALS = [
    *("Total,,3", "2013,Total,3", ",Total,3", "North,Subtotal,3", "Total,Male,3", "3,x,total"),
    *("Grand Total,,3", "2013 Total,,3", "Total for North,NA,3", "All,,3", "2013,All,3"),
    *('"x, y","Sum:","1,234"', " SUM , - , $3", "TOTAL (net),,3", "Summe:,,3", "合計,x,3"),
    *('"Total, all industries",,3', "Total*,,3", "Total.,x,3", "Overall,,3"),
]
NOT_TOTALS = [
    *("Total Recall,Verhoeven,1990", "TotalEnergies,1,2", "Allen,1,2", "All,Paris,3", "x,3,All"),
    *("all,1,2", "ALL,1,2", "Possum,1,2", "a total mess,1,2", '"x, Total, y",1,2', "Total,x,y"),
    *("Summer,1,2", "Gesamtschule,1,2", "All other,1,2"),
]


def test_which_rows_are_totals(store):
    def read(rows, **options):
        text = "".join(f"{row}\r\n" for row in ["a,b,c", *rows])
        return store(text, types=dict.fromkeys("abc", str), units_rows=0, **options).read_all()

    for row in TOTALS:
        with pytest.raises(TableError, match=r":2: .*counted twice"):
            read([row])
    assert read(NOT_TOTALS).height == len(NOT_TOTALS)
    assert read([*TOTALS, *NOT_TOTALS], totals="skip").equals(read(NOT_TOTALS))


def test_the_margins_of_a_pandas_pivot_table(flights, store):
    plain, with_margins = (
        flights.to_pandas().pivot_table("distance", ["month", "carrier"], None, "sum", margins=each)
        for each in (False, True)
    )
    with pytest.raises(TableError, match=r"counted twice: 'All,"):
        store(with_margins.to_csv())
    found = store(with_margins.to_csv(), totals="skip").read_all()
    assert found.rows() == list(plain.reset_index().itertuples(index=False))


def test_totals_deep_in_a_block(store):
    with pytest.raises(TableError, match=r":70002: .*counted twice"):
        store("k,n\n" + "a,1\n" * 70_000 + "Total,3\nb,1\n").read_all()


def test_thousands_are_told_from_fractions_by_a_last_zero(store):
    assert store('n,k\n"1,400",x\n762,y\n').read_all()["n"].to_list() == [1400, 762]
    for doubtful in 'n,k\n"1,401",x\n762,y\n', 'n,k\n"1,400",x\n2,y\n', "n;k\n1,400;x\n762;y\n":
        with pytest.raises(TableError, match="decimal="):
            store(doubtful).read_all()


def test_several_delimiters_that_end_every_row(store):
    assert store("a,b\n1,2,,\n3,4,,\n").read_all().rows() == [(1, 2), (3, 4)]
    with pytest.raises(TableError, match=":3: 3 fields"):
        store("a,b\n1,2\n3,4,5\n", short_rows=True).read_all()


def test_the_advice_for_a_json_array_keeps_a_late_fraction(store, tmp_path):
    array = json.dumps([{"a": 1}] * 200 + [{"a": 1.5}])
    with pytest.raises(TableError, match=r"read_json\(…, infer_schema_length=None\).write_ndjson"):
        store(array, "t.json").read_all()
    lines = pl.read_json(array.encode(), infer_schema_length=None).write_ndjson()
    assert store(lines, "t.jsonl").read_all()["a"].sum() == 201.5


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_a_json_document_is_not_one_row(store, orient, indent):
    table = pl.DataFrame({"a": [1, 2]}).to_pandas()
    with pytest.raises(TableError, match="lines=True"):
        store(table.to_json(orient=orient, indent=indent), "t.json").read_all()
    assert store(table.to_json(orient="records", lines=True), "t.json").read_all().height == 2


def test_what_would_silently_mean_something_else(store, tmp_path):
    with pytest.raises(BadRequest, match="name the folder"):
        datastore(tmp_path / "**" / "*.csv")
    for date_format in "dd/MM/yyyy", {"a": "dd/MM/yyyy"}:
        with pytest.raises(BadRequest, match="written with codes"):
            store("a\n01/02/2018\n", date_format=date_format)
    with pytest.raises(TableError, match="is MATLAB; save"):
        store(b"MATLAB 5.0 MAT-file\xff", "t.mat")


def test_a_date_that_stands_for_missing_in_parquet(store):
    pl.DataFrame({"d": [date(9999, 12, 31), date(2024, 1, 1)]}).write_parquet(saved := io.BytesIO())
    found = store(saved.getvalue(), "t.parquet", missing="9999-12-31").read_all()
    assert found["d"].to_list() == [None, date(2024, 1, 1)]


def test_a_zip_of_one_table(store):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", "a,b\n1,2\n")
        archive.writestr("README.txt", "What the columns mean")
        archive.writestr("__MACOSX/._t.csv", "\0")
    assert store(saved.getvalue(), "t.zip").read_all().rows() == [(1, 2)]


def test_parquet_sums_and_missing_values(store):
    table = pl.DataFrame(
        {"n": [1, -999], "big": [1, 2**70], "x": [float("nan"), -999.0]},
        {"n": pl.Int128, "big": pl.Int128, "x": pl.Float32},
    )
    table.cast({pl.Int128: pl.Decimal(38, 0)}).write_parquet(saved := io.BytesIO())
    found = store(saved.getvalue(), "t.parquet", missing=-999).read_all()
    assert found.dtypes == [pl.Int64, pl.Int128, pl.Float32]
    assert found.rows() == [(1, 1, None), (None, 2**70, None)]


def test_nan_in_parquet_is_missing_unless_we_wrote_it(tmp_path):
    table = pl.DataFrame({"x": [1, 2, 100, float("nan"), float("nan")]}, {"x": pl.Float64})
    table.write_parquet(path := tmp_path / "t.parquet")
    x, peer = tall(datastore(path))["x"], table.to_pandas()["x"]
    assert gather((x > 60).sum(), x.median()) == ((peer > 60).sum(), peer.median()) == (1, 2)
    assert datastore(tall(table).write(tmp_path / "out.parquet")).read_all().equals(table)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_folders_that_duckdb_partitioned(tmp_path, as_tasks, format):
    table = pl.DataFrame({"n": [1, 2, 3], "year": [2013, 2014, None], "to": ["a/b", "c d", "é"]})
    duckdb.from_arrow(table.to_arrow()).to_view("saved")
    duckdb.sql(f"""copy saved to '{tmp_path}/t' (format {format}, partition_by (year, "to"))""")
    store = datastore(tmp_path / "t")
    assert as_tasks(store, [3])[0].sort("n").equals(table)
    assert store.of_files(store.partitions["year"] == 2014).read_all().rows() == [(2, 2014, "c d")]
    assert datastore(tmp_path / "t", select="year").read_all()["year"].sum() == 4027
    for _ in range(2):
        assert duckdb.sql("select sum(n), count(year) from store").fetchall() == [(6, 2)]
        assert pl.DataFrame(store).sort("n").equals(table)
        assert pyarrow.table(store).num_rows == 3


@pytest.mark.parametrize("columns", [["s"], ["x"], ["s", "x", "d"]])
@pytest.mark.parametrize("rows", [0, 7])
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_saved_schema_makes_the_round_trip_exact(tmp_path, as_tasks, columns, rows, format):
    table = pl.DataFrame(
        {
            "s": [None, "", " a ", "NA", "007", "Total", None],
            "x": [None, float("nan"), 1.234, float("inf"), 1e300, 3.0, None],
            "d": [None, *[date(2024, 1, 2)] * 5, None],
        }
    )[:rows, columns]
    table.clear().write_ipc(tmp_path / "_schema")
    options = {"quote_style": "non_numeric"} if format == "csv" else {}
    getattr(table, f"write_{format}")(tmp_path / f"part-0.{format}", **options)
    for found in datastore(tmp_path).read_all(), as_tasks(datastore(tmp_path), range(9, 99, 9))[0]:
        assert found.schema == table.schema and found.equals(table)


def test_missing_among_categories_and_by_column(store):
    pl.DataFrame({"c": ["a", "NA"]}, {"c": pl.Categorical}).write_parquet(saved := io.BytesIO())
    assert store(saved.getvalue(), "t.parquet", missing="NA").read_all().rows() == [("a",), (None,)]
    with pytest.raises(BadRequest, match="not a dict"):
        store("x\n-999\n", missing={"x": -999})


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("inner", ["", "/out"])
def test_outputs_written_into_key_value_folders(tmp_path, format, inner):
    table = pl.DataFrame({"s": ["1", "", "NA"], "day": [1.5, None, 2.5]})
    for year in 2013, 2014:
        path = tall(table).write(f"{tmp_path}/day=7/year={year}{inner}", format)
        assert datastore(path).read_all().equals(table)
    both = pl.concat(table.with_columns(year=year) for year in (2013, 2014))
    for path in tmp_path, f"{tmp_path}/day=7/year=*":
        assert datastore(path).read_all().equals(both)
