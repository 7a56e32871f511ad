"""The output of the file commands that change nothing."""

import bz2
import gzip
import hashlib
import re

import pytest

from dfscli.hadoop.conventions import short_size


def test_ls_has_hadoops_columns(sh, make, fs, home):
    make("poems/ode.txt", bytes(1536), replication=2)
    make("poems/old/haiku.txt")
    listing = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "WHEN", sh("hadoop fs -ls -h poems").stdout)
    assert listing.splitlines() == [
        "Found 2 items",
        f"-rw-r--r--   2 {fs.user} supergroup      1.5 K WHEN poems/ode.txt",
        f"drwxr-xr-x   - {fs.user} supergroup          0 WHEN poems/old",
    ]
    paths = [line.split()[-1] for line in sh.lines(f"hadoop dfs -lsr {home}/poems")]
    assert paths == [f"{home}/poems/{name}" for name in ("ode.txt", "old", "old/haiku.txt")]


def test_paths_are_shown_in_the_style_that_they_were_typed(sh, make, home):
    make("small", b"1")
    make("large", b"123")
    for start in ("", f"{home}/", f"hdfs://{home}/", f"hdfs://master:9000{home}/"):
        assert sh.lines(f"hdfs dfs -ls -C -S -r {start}.") == [f"{start}small", f"{start}large"]


def test_a_missing_path_does_not_stop_the_others(sh, make):
    make("first", b"1\n")
    make("folder/last", b"2\n")
    done = sh("hadoop fs -cat first 'gone*' folder 'f*/last'", status=1)
    assert done.stdout == "1\n2\n"
    assert done.stderr.splitlines() == [
        "cat: `gone*': No such file or directory",
        "cat: `folder': Is a directory",
    ]


def test_sizes_and_counts(sh, make):
    make("d/one", bytes(2048), replication=2)
    make("d/e/two", bytes(5))
    assert sh.lines("hadoop fs -du d") == ["5     15    d/e", "2048  4096  d/one"]
    assert sh.lines("hadoop fs -du -s -h d") == ["2.0 K  4.0 K  d"]
    assert sh.lines("hadoop fs -count d") == [f"{2:12} {2:12} {2053:18} d"]
    assert sh.lines("hadoop fs -stat '%n is a %F\t%b x %r' d/one") == [
        "one is a regular file\t2048 x 2"
    ]
    assert sh.lines("hadoop fs -find d -iname 'T*'") == ["d/e/two"]
    heading, row = sh.lines("hadoop fs -df")
    assert heading.split() == ["Filesystem", "Size", "Used", "Available", "Use%"]
    assert re.fullmatch(r"hdfs://\S+( +\d+){4}%", row)


@pytest.mark.parametrize(("size", "text"), [(1023, "1023"), (2**26, "64 M"), (2**30 + 1, "1.0 G")])
def test_short_sizes(size, text):
    assert short_size(size) == text


def test_test_answers_by_its_status_alone(sh, make):
    make("empty")
    done = sh("for a in '-z empty' '-s empty' '-d .' '-e no'; do hadoop fs -test $a; echo $?; done")
    assert (done.stdout.split(), done.stderr) == (["0", "1", "0", "1"], "")


def test_excerpts_decompression_and_digest(sh, make):
    text = "".join(f"{number}\n" for number in range(900))
    make("n", text.encode())
    make("n.gz", gzip.compress(b"from gzip\n"))
    make("n.bz2", bz2.compress(b"from bzip2\n"))
    make("bad.gz", b"not gzip")
    assert sh("hadoop fs -head n").stdout == text[:1024]
    assert sh("hadoop fs -tail n").stdout == text[-1024:]
    assert sh("hadoop fs -text 'n*'").stdout == f"{text}from bzip2\nfrom gzip\n"
    assert "`bad.gz': cannot be decompressed" in sh.refuses("hadoop fs -text bad.gz")
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert sh.lines("hadoop fs -checksum n") == [f"n\tSHA-256\t{digest}"]


def test_a_reader_that_leaves_early_causes_no_complaint(sh, make):
    make("long", b"line\n" * 200_000)
    done = sh("hadoop fs -cat long long | head -n 1")
    assert (done.stdout, done.stderr) == ("line\n", "")


@pytest.mark.parametrize(
    "command",
    ["fs -ls", "fs -du", "fs -stat %n", "fs -checksum", "fs -rmdir", "fs -rm", "fsck -files"],
)
def test_control_characters_are_escaped(sh, make, command):
    make("red\x1b[31m")
    done = sh(f"hadoop {command} 'red*' 2>&1; true")
    assert "red\\x1b[31m" in done.stdout and "\x1b" not in done.stdout
