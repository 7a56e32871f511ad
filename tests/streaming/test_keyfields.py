"""Ordering by key fields, and cutting lines into records. Nothing here does any I/O."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfswire.errors import JobError
from mrclient.commands.child import whole_lines
from mrclient.commands.command import find_culprit
from mrclient.engine.shuffle.keyfields import (
    AS_IN_HADOOP,
    KeyPart,
    ordering_from_settings,
    parse_key_options,
)
from mrclient.streaming.fields import LineFormat
from mrclient.streaming.program import java_double

LIBRARY = "org.apache.hadoop.mapred.lib"


def comparing(options, **more):
    settings = {
        "mapred.output.key.comparator.class": f"{LIBRARY}.KeyFieldBasedComparator",
        "mapred.text.key.comparator.options": options,
        "map.output.key.field.separator": ".",
    }
    return ordering_from_settings(settings | more).sort_key


def partitioning(**settings):
    named = {"mapreduce.job.partitioner.class": f"{LIBRARY}.KeyFieldBasedPartitioner"}
    return ordering_from_settings(named | settings).partition


@pytest.mark.parametrize(
    "options, keys",
    [
        ("", "10 9 a"),
        ("-n", "-3 x 9 10 99999999999999999999998 99999999999999999999999"),
        ("-r", "b ab a"),
        ("-k2,2nr", "a.10 b.9 c.9 a.-1 none"),
        ("-k1,1 -k2,2n", "a.2 a.10 b.1"),
        ("-k 1,1r -k2n", "b.1 a.2.25 a.2.5 a.10"),
        ("-nr -k2,2 -k1,1r", "b.10 a.10 c.9"),
        ("-k1.2,1.3", "zaa9 yab1 xb"),
    ],
)
def test_keys_sort_as_the_options_say(options, keys):
    records = [(key.encode(), b"") for key in keys.split()]
    backwards = records[::-1]
    assert sorted(backwards, key=comparing(options)) == records


@given(st.lists(st.binary(max_size=3) | st.sampled_from([b"\0", b"\0\0", b"\xff", b"\0\xff"])))
def test_reverse_is_the_exact_opposite_for_any_bytes(keys):
    records = [(key, b"") for key in keys]
    assert sorted(records, key=comparing("-r")) == sorted(records, reverse=True)


@given(st.binary(max_size=20), st.sampled_from([1, 50, 500]))
def test_the_default_hash_is_javas(key, times):
    total = 1
    for byte in key * times:
        total = (31 * total + (byte - 256 if byte > 127 else byte)) % 2**32
    assert AS_IN_HADOOP.partition(key * times) == total % 2**31


@pytest.mark.parametrize("tab", [b"", b"\t"])
def test_further_key_fields_of_a_generator_job_lie_in_its_value(tab):
    more = {"stream.num.map.output.key.fields": "2", "map.output.key.field.separator": "\t"}
    records = [(b'"a"', tab + b"10"), (b'"a"', tab + b"9"), (b'"b"', tab + b"11")]
    backwards = records[::-1]
    assert sorted(backwards, key=comparing("-k1,1 -k2,2nr", **more)) == records


def test_a_part_may_span_fields():
    (part,) = parse_key_options("-k2.2,3.1")
    assert part == KeyPart(2, 2, 3, 1)
    assert [part.cut(key, b".") for key in (b"a.bc.de.f", b"a.bc", b"a")] == [b"c.d", b"c", b""]


def test_partitions_follow_javas_hash():
    first_field = partitioning(**{"mapred.text.key.partitioner.options": "-k1,1"})
    assert first_field(b"hello\tx") == first_field(b"hello\ty") == 99162322
    assert first_field("é".encode()) == (31 * -61 - 87) & 0x7FFF_FFFF
    assert partitioning()("é".encode()) == 233
    assert partitioning(**{"num.key.fields.for.partition": "2"})(b"a\tb\tc") == 93594


def test_options_without_their_class_ask_for_nothing():
    assert ordering_from_settings({"mapreduce.partition.keycomparator.options": "-n"}) is None


@pytest.mark.parametrize("options", ["-k0", "-k1,x", "-f", "k1"])
def test_a_bad_key_option_is_named(options):
    with pytest.raises(JobError, match=options):
        comparing(options)


def test_a_line_is_cut_after_its_key_fields():
    assert list(LineFormat().split(b"a\tb\tc\r\nd\n\n")) == [
        (b"a", b"b\tc"),
        (b"d", b""),
        (b"", b""),
    ]
    assert list(LineFormat(b".", 2).split(b"1.2.3.4\n1.2")) == [(b"1.2", b"3.4"), (b"1.2", b"")]


@given(
    st.lists(st.sampled_from([b"a\t1\n", b"\t\n", b"a", b"\t", b"\n", b"\r"])).map(b"".join),
    st.sampled_from([b"\t", b"a", b"\n", b"\r", b"a\t"]),
)
def test_lines_are_cut_alike_together_and_one_by_one(data, separator):
    one_by_one = [line.partition(separator)[::2] for line in data.splitlines()]
    assert list(LineFormat(separator).split(data)) == one_by_one


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"b\r\nc"])))
def test_how_output_arrives_does_not_change_its_lines(pieces):
    lines = [line for block in whole_lines(iter(pieces)) for line in block.splitlines()]
    assert lines == b"".join(pieces).splitlines()


def test_only_a_line_that_fails_alone_is_blamed():
    lines = [b"%d" % number for number in range(100)]
    assert find_culprit(lines, lambda some: b"37" in some) == 37
    assert find_culprit(lines, lambda some: True) is None
    assert find_culprit(lines, lambda some: len(some) > 10) is None


def test_doubles_print_as_in_java():
    numbers = [3.0, 1.5e7, 1e7, -2e-4, float("-inf")]
    assert list(map(java_double, numbers)) == ["3.0", "1.5E7", "1.0E7", "-2.0E-4", "-Infinity"]


def test_keys_whose_hashes_collide_are_still_different_groups():
    named = {"mapreduce.job.partitioner.class": f"{LIBRARY}.KeyFieldBasedPartitioner"}
    ordering = ordering_from_settings(
        named | {"mapreduce.partition.keypartitioner.options": "-k1,1"}
    )
    assert ordering.partition(b"Aa\t1") == ordering.partition(b"BB\t1")
    assert ordering.group_of(b"Aa\t1") == ordering.group_of(b"Aa\t2") != ordering.group_of(b"BB\t1")
