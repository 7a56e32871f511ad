"""Following an error's advice gives the right table. Advice that no case here follows fails."""

import ast
import inspect
import io
import re
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from mrclient.tables.datastore.datastore import datastore
from mrclient.tables.datastore.source import TableError


def parquet(value):
    pl.DataFrame({"a": [value]}).write_parquet(saved := io.BytesIO())
    return saved.getvalue()


AS_TEXT, AS_FLOAT, AS_INT = ({"types": {"a": each}} for each in (str, float, int))
CASES = [
    # The content of t.csv or of each file, the options advised, the rows, and the first options.
    ("a\né\n".encode("cp1252"), {"encoding": "cp1252"}, [("é",)]),
    ("a\n1\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [(1,)]),
    ("a,b;c\nx,y;z\n", {"delimiter": ";"}, [("x,y", "z")]),
    ('"a,b\n1,2\n', {"quotes": False}, [(1, 2)]),
    ('a,b\n"x" y,2\n', {"quotes": False}, [('"x" y', 2)]),
    ('"a" "b"\n1 2\n', {"delimiter": " "}, [(1, 2)]),
    ("a,b\n1,2\n3\n", {"short_rows": True}, [(1, 2), (3, None)]),
    ("a,b\n1,2\n3,4,\n", {"short_rows": True}, [(1, 2), (3, 4)]),
    ("k,n\nx,1\nTotal,1\nSource: y\n", {"footer_rows": 1}, [("x", 1)], {"totals": "skip"}),
    ("nan\n1\n", {"header": False}, [(None,), (1,)]),
    ("NA,NA\n1,2\n", {"header": False}, [(None, None), (1, 2)]),
    ("1.0e+00 2.5\n3 4\n", {"header": False, "delimiter": " "}, [(1, 2.5), (3, 4)]),
    ({"t.json": '{"a":{"0":1,"1":2}}'}, {"format": "jsonl"}, [('{"0": 1, "1": 2}',)]),
    ("a,b\n1,2\nSource\n", {"footer_rows": 1}, [(1, 2)]),
    ("a,b\n1,2\n", {"footer_rows": 0}, [(1, 2)], {"footer_rows": 5}),
    ("a,,c\n1,2,3\n", {"header": True}, [(1, 2, 3)]),
    ("x,,y\na,b,c\n1,2,3\n", {"skip_rows": 1}, [(1, 2, 3)]),
    ("a,b,\n" + "1,2,\n" * 70 + "1,2,3\n", {"header": True}, [(1, 2, None)] * 70 + [(1, 2, 3)]),
    ("1,2\n3,4\n", {"header": False}, [(1, 2), (3, 4)]),
    ("a,2001\nb,2002\n", {"header": False}, [("a", 2001), ("b", 2002)]),
    ("1,2\n3,4\n", {"names": ["a", "b"]}, [(1, 2), (3, 4)]),
    ("1,2\n3,4\n", {"header": True}, [(3, 4)]),
    ("a,b\nkg,cm\n1,2\n", {"units_rows": 1}, [(1, 2)]),
    ("a,b\nkg,cm\n1,2\n", {"units_rows": 0}, [("kg", "cm"), ("1", "2")]),
    ("k,n\nx,1\nTotal,1\n", {"totals": "skip"}, [("x", 1)]),
    ("k,n\nx,1\nTotal,1\n", {"totals": "keep"}, [("x", 1), ("Total", 1)]),
    ("a,b\n1,2\n,\n", {"empty_rows": True}, [(1, 2), (None, None)]),
    ("a,b\n1,2\n,\n", {"empty_rows": False}, [(1, 2)]),
    ("k,n\nx,1\nNote: y,\n", {"footer_rows": 0}, [("x", 1), ("Note: y", None)]),
    ("a,b\nx,y\na,b\n", {"header": True}, [("x", "y"), ("a", "b")]),
    ("a\n9\n100\n..\n", {"missing": ".."}, [(9,), (100,), (None,)]),
    ("a\n900\n1 200\n3 400\n", {"types": {"a": int}}, [(900,), (1200,), (3400,)]),
    ("a\n9\n100\n..\n", AS_TEXT, [("9",), ("100",), ("..",)]),
    ("a\n9\n(3)\n", AS_FLOAT, [(9,), (-3,)]),
    ("a\n9\nx\n", {"missing": "x"}, [(9,), (None,)], AS_INT),
    ('a,b\n"1,234",x\n', {"decimal": "."}, [(1234, "x")]),
    ('a,b\n"1,234",x\n', {"decimal": ","}, [(1.234, "x")]),
    ("a\n01/02/03\n", {"date_format": "%d/%m/%y"}, [(date(2003, 2, 1),)]),
    ("a\n01/02/03\n", {"date_format": "%y/%m/%d"}, [(date(2001, 2, 3),)]),
    ("a\n12/15/30\n", {"date_format": "%m/%d/%y"}, [(date(2030, 12, 15),)]),
    ("a\n31-Jan-69\n", AS_TEXT, [("31-Jan-69",)]),
    ("a\n01/02/2003\n", {"date_format": "%m/%d/%Y"}, [(date(2003, 1, 2),)]),
    ({"1.csv": "a,b\n1,2\n", "2.csv": "a,c\n3,4\n"}, {"select": "a"}, [(1,), (3,)]),
    ({"1.csv": "a\n1\n", "2.txt": "a\n2\n"}, {"format": "csv"}, [(1,), (2,)]),
    ({"1": parquet(1), "2": parquet("2")}, AS_INT, [(1,), (2,)]),
    ({"1": parquet(1.5)}, AS_FLOAT, [(1.5,)], AS_INT),
    ({"a=x/t.csv": "b\n1\n"}, AS_TEXT, [(1, "x")], AS_INT),
]


def refusal(folder, content, advised, rows, first=None):
    for name, data in (content if isinstance(content, dict) else {"t.csv": content}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(TableError) as error:
        datastore(folder, **first or {}).read_all()
    assert all(f"{option}=" in str(error.value) for option in advised)
    assert datastore(folder, **{**(first or {}), **advised}).read_all().rows() == rows, content
    return str(error.value)


def advice_in_the_source():
    """Each piece of text that names an option, but for docstrings and the checks of options."""
    option = re.compile(rf"\b({'|'.join(inspect.signature(datastore).parameters)})=")
    for file in Path(inspect.getfile(datastore)).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and node not in docstrings
            if is_text and option.search(str(node.value)) and node.value not in MISUSED_OPTIONS:
                yield from re.split(r"\{[\w!]+\}", node.value)  # Less a template's blanks.


MISUSED_OPTIONS = {"header must be True or False; skip_rows= says where it is"}


def test_all_advice_is_followed_and_works(tmp_path):
    messages = "\n".join(refusal(tmp_path / str(n), *case) for n, case in enumerate(CASES))
    advice = list(advice_in_the_source())
    assert advice
    assert [each for each in advice if each not in messages] == []
