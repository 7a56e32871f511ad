"""Files as people and spreadsheets save them give the clean file's table, or say what to pass."""

import re
from datetime import date

import pytest

from mrclient.tables.datastore.source import TableError

CLEAN = "name,zip,price,day\nZoë,01234,1234.5,2024-01-02\nNA,90210,-0.25,2024-02-13\n"
HEADER, BODY = CLEAN.split("\n", 1)
TABLE = {
    "name": ["Zoë", "NA"],
    "zip": ["01234", "90210"],
    "price": [1234.5, -0.25],
    "day": [date(2024, 1, 2), date(2024, 2, 13)],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_days(first, second):
    return CLEAN.replace("2024-01-02", first).replace("2024-02-13", second)


SAME = {
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line break": CLEAN.rstrip(),
    "decimal commas": GERMAN,
    "grouping points": GERMAN.replace("1234,5", "1.234,5"),
    "grouping spaces": GERMAN.replace("1234,5", "1\u00a0234,5"),
    "grouping commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-0.25", "\u22120.25"),
    "sep line": "sep=;\n" + GERMAN,
    "bars": CLEAN.replace(",", "|"),
    "title": "Prices\n" + CLEAN,
    "padded title": "Prices, net;;;\n;;;\n" + GERMAN,
    "padded all round": "Prices,,,\n,,,\n" + CLEAN + ",,,\n,,,\n",
    "blank rows": f"\n{HEADER}\n\n" + BODY.replace("\n", "\n\n  \n"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace(",0", ', "0').replace("34,", '34" ,'),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "trailing commas": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing comma in the header": f"{HEADER},\n{BODY}",
    "short years": with_days("1/2/24", "2/13/24"),
    "day first": with_days("02/01/2024", "13/02/2024"),
    "month first": with_days("1/2/2024", "2/13/2024"),
    "dotted dates": with_days("02.01.2024", "13.02.2024"),
    "year first": with_days("2024/01/02", "2024/2/13"),
    "month names": with_days("2-Jan-2024", '"February 13, 2024"'),
}
NEED_AN_OPTION = {
    "code page": (CLEAN.encode("cp1252"), ":2: ", {"encoding": "cp1252"}),
    "utf-16 without bom": (CLEAN.encode("utf-16-le"), ":", {"encoding": "utf-16-le"}),
    "short years": (with_days("02/01/24", "13/02/24"), ":2: '02/", {"date_format": "%d/%m/%y"}),
    "export details": ("By,Ann\nOn,Monday\n\n" + CLEAN, ":4: ", {"skip_rows": 3}),
    "two header rows": ("Who,,What,\n" + CLEAN, ":1: ", {"skip_rows": 1}),
    "units": (f"{HEADER}\n,,EUR,\n{BODY}", ":2: 'EUR'", {"units_rows": 1}),
    "totals": (CLEAN + "Total,,1234.25,\n\n", ":4: this looks", {"totals": "skip"}),
    "totals in the middle": (CLEAN.replace("NA,", "Total,,1,\nNA,"), ":3: ", {"totals": "skip"}),
    "footnote": (CLEAN + "Source: us\n", ":4: ", {"footer_rows": 1}),
    "padded footnote": (CLEAN + '"Note: a, b",,,\n', ":4: ", {"footer_rows": 1}),
    "padding": (CLEAN + ",,,\n,,,\n", ":4: this row is empty", {"empty_rows": False}),
    "no header": (BODY, ":1: ", {"names": list(TABLE)}),
    "ledger": (CLEAN.replace("-0.25", "(0.25)"), ":3: '(0.25)'", {"types": {"price": float}}),
}


@pytest.mark.parametrize("habit", SAME)
def test_same_table(store, as_tasks, habit):
    table = store(SAME[habit])
    assert as_tasks(table, range(5, 400, 5))[0].to_dict(as_series=False) == TABLE
    assert table.read_all().to_dict(as_series=False) == TABLE


@pytest.mark.parametrize("habit", NEED_AN_OPTION)
def test_the_error_names_the_option_that_settles_it(store, as_tasks, habit):
    content, place, options = NEED_AN_OPTION[habit]
    with pytest.raises(TableError) as refusal:
        store(content).read_all()
    assert f"t.csv{place}" in str(refusal.value)
    assert f"{next(iter(options))}=" in str(refusal.value)
    found, _ = as_tasks(store(content, **options), range(5, 400, 5))
    assert found.to_dict(as_series=False) == TABLE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_totals_below_a_long_table(store, encoding):
    content = ("item,n\n" + "a long name for an item,1\n" * 12_000 + "Total,12000\n").encode(
        encoding
    )
    with pytest.raises(TableError, match="counted twice"):
        store(content).read_all()
    assert store(content, footer_rows=1).read_all()["n"].sum() == 12_000
    assert store(content, footer_rows=0).read_all()["n"].sum() == 24_000


@pytest.mark.parametrize(
    "content",
    ["a,b\n1,2,3\n4,5,6\n", "price\n1,5\n2,5\n", "name\nBo\nLee, Ann\nKim, Su\n"],
)
def test_a_header_that_does_not_fit_is_not_skipped_as_a_title(store, content):
    with pytest.raises(TableError, match=r"t\.csv:\d: "):
        store(content).read_all()


def test_a_late_value_under_no_name_is_not_ignored(store):
    with pytest.raises(TableError, match=r"t\.csv:102: field 3 holds 'late'"):
        store("a,b,\n" + "1,2,\n" * 100 + "1,2,late\n", select="a").read_all()


def test_headers_that_only_seem_odd(store):
    assert store("name,NA,EU\nx,y,z\n").read_all().columns == ["name", "NA", "EU"]
    assert store("name,2019 2020\nx,1\n").read_all().columns == ["name", "2019 2020"]
    assert store("land,2023,2024\nNO,1,2\n").read_all().columns == ["land", "2023", "2024"]
    assert store(",a\n0,x\n1,y\n").read_all().columns == ["column_1", "a"]
    assert store('"a\nb",c\n1,2\n').read_all().to_dicts() == [{"a\nb": 1, "c": 2}]
    assert store("a,b\n").read_all().shape == (0, 2)
    assert store("1,2\n", header=False).read_all().to_dicts() == [{"column_1": 1, "column_2": 2}]


def test_quotes_may_mean_nothing(store):
    table = store('a\tb\n"Big" Joe\t"\n', "t.tsv", quotes=False)
    assert table.read_all().rows() == [('"Big" Joe', '"')]


def test_control_characters_do_not_upset_the_search_for_the_delimiter(store):
    assert store("a;b\nx\0;1,5\ny\rz;2,5\n").read_all().rows() == [("x\0", 1.5), ("y\rz", 2.5)]


def test_a_units_row_may_have_dashes(store):
    with pytest.raises(TableError, match="units_rows=1"):
        store("town,people,area\n-,-,km2\nUlm,128928,118.7\n")
