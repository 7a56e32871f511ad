from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from mrclient.tables.datastore.source import TableError


@pytest.fixture
def column(store):
    def read(cells, dtype=None, **options):
        text = "k;v\n" + "".join(f"k;{cell}\n" for cell in cells)
        types = {"v": dtype} if dtype is not None else None
        return store(text, delimiter=";", types=types, **options).read_all()["v"]

    return read


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "-2", "+3", "n/a", ""], {}, [1, -2, 3, None, None]),
        (["1", "1e3", "-inf"], {}, [1.0, 1000.0, float("-inf")]),
        (["1.5", "NaN", "-nan"], {}, [1.5, None, None]),
        (["9.", "100."], {}, [9.0, 100.0]),
        (["7", "12", "12a", "14"], {}, ["7", "12", "12a", "14"]),
        (["113803", "373450", "PC 17599"], {}, ["113803", "373450", "PC 17599"]),
        (["911", "626", "Golf", "Civic"], {}, ["911", "626", "Golf", "Civic"]),
        (["NaN"], {}, [None]),
        (["$9.00", "$1,200.50", "($3.00)"], {}, [9.0, 1200.5, -3.0]),
        (["7%", "-0.7 %"], {}, [0.07, -0.007]),
        (["1,234,567", "12,345"], {}, [1234567, 12345]),
        (["1", "-999.0", "-9.99e+02"], {"missing": -999}, [1, None, None]),
        (["15/12/18", "31/01/19"], {}, [date(2018, 12, 15), date(2019, 1, 31)]),
        (["-100%", "-1"], {"missing": -1}, [-1.0, None]),
        (["1,234,567", "-9,999"], {"missing": -9999}, [1234567, None]),
        (["$1.50", "$-999.00"], {"missing": -999}, [1.5, None]),
        (["0", "00"], {"missing": "00"}, [0, None]),
        (["12/15/18", "01/02/99"], {}, [date(2018, 12, 15), date(1999, 1, 2)]),
        (["12/15/29", "01/02/70"], {}, [date(2029, 12, 15), date(1970, 1, 2)]),
        (["2 March 2024", "Sep 3 2024"], {}, [date(2024, 3, 2), date(2024, 9, 3)]),
        (["01/02/18 9:00"], {"date_format": "%d/%m/%y"}, [datetime(2018, 2, 1, 9)]),
        (["Nan", "NA"], {}, ["Nan", "NA"]),
        (["x", "NA", '"NA"'], {"missing": "NA"}, ["x", None, None]),
        (["1", "-999", "?"], {"missing": [-999, "?"]}, [1, None, None]),
        (["", ""], {}, [None, None]),
        (["+4722334455"], {}, ["+4722334455"]),
        (["TRUE", "false", "NA"], {}, [True, False, None]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1.234", "5"], {"decimal": "."}, [1.234, 5.0]),
        (["1,234,567"], {"decimal": "."}, [1234567]),
        (["007", "12.0"], {"dtype": int}, [7, 12]),
        (["1,10"], {"dtype": pl.Decimal(5, 2)}, [Decimal("1.10")]),
        (["yes", "0"], {"dtype": bool}, [True, False]),
        (["9:05", "1:00:30 PM"], {"dtype": time}, [time(9, 5), time(13, 0, 30)]),
        (["2024-02-30"], {}, ["2024-02-30"]),
        (["01/02/2024"], {"date_format": "%m/%d/%Y"}, [date(2024, 1, 2)]),
        (["01/02/2024 9:00"], {"date_format": "%d/%m/%Y"}, [datetime(2024, 2, 1, 9)]),
        (["20240102"], {"date_format": {"v": "%Y%m%d"}}, [date(2024, 1, 2)]),
        (["1/13/2024 1:05 PM"], {}, [datetime(2024, 1, 13, 13, 5)]),
        (["13 OCT 2024 01:05"], {}, [datetime(2024, 10, 13, 1, 5)]),
        (
            ["2024-01-02", "2024-01-02T03:04:05.5"],
            {},
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 500_000)],
        ),
        (
            ["2024-01-02T03:00:00Z", "2024-01-02 04:00+01:00", "2024-01-02 03:00:00 UTC"],
            {},
            [datetime(2024, 1, 2, 3, tzinfo=UTC)] * 3,
        ),
        (["2024-01-02 03:00Z", "2024-01-02 03:00"], {}, ["2024-01-02 03:00Z", "2024-01-02 03:00"]),
    ],
)
def test_values(column, cells, options, values):
    found = column(cells, **options).to_list()
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    ("cells", "options", "advice"),
    [
        (["5", "1.234"], {}, "decimal="),
        (["5", "1,234"], {}, "decimal="),
        (["5", "1.234"], {"dtype": float}, "decimal="),
        (["1.5", "2,5"], {}, "decimal mark"),
        (["1,5", "2.5"], {"decimal": ","}, "decimal mark"),
        (["01/01/2024", "01/02/2024"], {}, "date_format="),
        (["30/06/2011", "30/06/11"], {}, "year first or last"),
        (["1/31/99", "1/31/65"], {"date_format": "%m/%d/%Y"}, "19xx"),
        (["13/01/2024", "01/13/2024"], {}, "day comes first"),
        (["01/02/2024", "01/13/2024"], {"date_format": "%d/%m/%Y"}, "day comes first"),
        (["1/2/2024", "1/2/24"], {"date_format": {"v": "%d/%m/%Y"}}, "date_format="),
        (["1", "#DIV/0!"], {}, "missing="),
        (["$1", "€2"], {}, "types="),
        (["9", ".."], {}, "missing="),
        (["1", "12 kg"], {}, "types="),
        (["1", "\uff11\uff0e\uff15"], {}, "types="),
        (["1", "1.5"], {"dtype": int}, "Int64"),
        (["1", "300"], {"dtype": pl.Int8}, "Int8"),
        (["2024-01-02", "2024-01-02 10:00"], {"dtype": date}, "Date"),
        (["a", "c"], {"dtype": pl.Enum(["a", "b"])}, "Enum"),
        (["[1]", "[1"], {"dtype": pl.List(pl.Int64)}, "List"),
    ],
)
def test_refusals_name_the_line_the_value_and_the_way_out(column, cells, options, advice):
    with pytest.raises(TableError) as refusal:
        column(cells, **options)
    assert f"t.csv:3: {cells[1]!r} in column 'v'" in str(refusal.value)
    assert advice in str(refusal.value)


def test_the_rest_of_the_table_can_tell_the_decimal_mark(store):
    assert store("a;b\n1,234;0,5\n", select="a").read_all().item() == 1.234
    assert store("a,b\n1.234,x\n", select="a").read_all().item() == 1.234
    with pytest.raises(TableError, match="decimal="):
        store('a,b\n"1,2",x\n').read_all()


def test_categories_agree_across_batches(store):
    table = store("c\nb\na\nc\nb\n", types={"c": "categorical"}, batch_size=1)
    first, *_, last = batches = list(table)
    assert first.schema == {"c": pl.Categorical()} and first.equals(last)
    assert pl.concat(batches).sort("c")["c"].to_list() == ["a", "b", "b", "c"]


def test_json_keeps_its_own_types(store):
    line = f'{{"n": {2**70}, "s": "12", "e": "", "d": "2024-01-02", "b": true, "x": Infinity}}'
    [row] = store(line, "t.jsonl").read_all().rows()
    assert row == (2**70, "12", "", date(2024, 1, 2), True, float("inf"))


@pytest.mark.parametrize("line", ["[1]", '{"a": 1,}', '{"a": 1}{"a": 2}', '{"a": "\\ud800"}'])
def test_bad_json_has_its_line(store, line):
    with pytest.raises(TableError, match=r"t\.jsonl:3: each line must be one JSON object"):
        store(f'{{"a": 1}}\n\n{line}\n', "t.jsonl").read_all()
