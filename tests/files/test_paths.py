"""Paths, sizes, globs and limits, with no cluster."""

import pytest

from dfswire import paths
from dfswire.errors import BadRequest
from dfswire.limits import MAX_CHUNKS_PER_FILE, check_chunk_count
from dfswire.text import GIB, KIB, MIB, format_size, parse_size, printable
from mrclient.files.glob import alternatives


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a", "/user/ada/a"),
        (".", "/user/ada"),
        ("../bob//x/./", "/user/bob/x"),
        ("//a", "/a"),
        ("/../../a", "/a"),
        ("dfs:///a", "/a"),
        ("dfs://a/b", "/a/b"),
        ("hdfs://namenode:8020/a", "/a"),
        ("12:30 a+b%20", "/user/ada/12:30 a+b%20"),
    ],
)
def test_what_a_typed_path_means(typed, meant):
    assert paths.resolve(typed, "/user/ada") == meant


@pytest.mark.parametrize(
    ("typed", "reason"),
    [("", "empty"), ("s3://bucket/a", "not a DFS path"), ("a\0", "a name"), ("\udcff", "UTF-8")],
)
def test_bad_paths_are_refused(typed, reason):
    with pytest.raises(BadRequest, match=reason):
        paths.resolve(typed, "/user/ada")


@pytest.mark.parametrize(
    ("longest", "more", "reason"),
    [
        ("/" + "語" * 85, "x", "255 bytes"),
        ("/a" * 100, "/a", "100 names"),
        (("/" + "a" * 127) * 32, "a", "4096 bytes"),
    ],
    ids=["name", "depth", "path"],
)
def test_a_path_may_reach_a_limit_but_not_pass_it(longest, more, reason):
    assert paths.resolve(longest, "/") == longest
    with pytest.raises(BadRequest, match=reason) as refusal:
        paths.resolve(longest + more, "/")
    assert len(str(refusal.value)) < 120


def test_too_many_chunks_are_refused_with_a_size_that_would_do():
    check_chunk_count(MAX_CHUNKS_PER_FILE * KIB, KIB, "/a")
    with pytest.raises(BadRequest, match="2 KiB or more"):
        check_chunk_count(MAX_CHUNKS_PER_FILE * KIB + 1, KIB, "/a")


def test_sizes_as_people_write_them():
    assert [parse_size(t) for t in ("4096", "64k", "64MB", "1.5 GiB")] == [
        *(4096, 64 * KIB, 64 * MIB, 1.5 * GIB)
    ]
    assert [format_size(size) for size in (0, 1536, 64 * MIB)] == ["0 B", "1.5 KiB", "64 MiB"]


@pytest.mark.parametrize("text", ["", "M", "-1", "1e3", "64X", pytest.param("9" * 400, id="huge")])
def test_what_is_not_a_size(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size(text)


def test_only_what_could_steer_a_terminal_is_escaped():
    assert printable("a\n\x1b\x9b\u202e\udcff é語") == r"a\n\x1b\x9b\u202e\xff é語"


def test_braces_nest_and_are_bounded():
    assert set(alternatives("{a,b{1,2}}{x}")) == {"a{x}", "b1{x}", "b2{x}"}
    with pytest.raises(BadRequest, match="alternatives"):
        alternatives("{a,b}" * 40)
