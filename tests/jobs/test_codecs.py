"""The fast codecs and the fast grouping give what their plain references give."""

import random
from itertools import groupby, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfswire.errors import JobError
from mrclient.engine.shuffle.records import by_key
from mrclient.jobs.protocol import BytesProtocol, JSONProtocol, ReprProtocol, TextProtocol
from mrclient.jobs.task.codecs import Codec, codec_for
from mrclient.jobs.task.groups import DecodedBatch, groups_of, plain_groups_of
from tests.support.engine import each_group, flatten, in_batches_of, new_attempt

TEXT = st.none() | st.text("aé\t\r", max_size=3)


@pytest.mark.parametrize(("protocol", "cast"), [(TextProtocol, str), (BytesProtocol, str.encode)])
@given(texts=st.lists(st.tuples(TEXT, TEXT)), batch_size=st.integers(1, 4))
def test_same_records_and_groups(protocol, cast, texts, batch_size):
    pairs = [[None if text is None else cast(text) for text in pair] for pair in texts]

    def through(codec):
        records = sorted(flatten(codec.encode(pairs)), key=by_key)
        groups = each_group(codec.groups(in_batches_of(batch_size, records), new_attempt()))
        lines = list(codec.write_lines(pairs))
        return lines, records, [(raw, key, list(values)) for raw, key, values in groups]

    assert through(codec_for(protocol())) == through(Codec(protocol()))


def test_a_subclass_is_asked_for_each_pair():
    class Shouting(TextProtocol):
        def write(self, key, value):
            return super().write(key, value).upper()

    assert flatten(codec_for(Shouting()).encode([("a", "b")])) == [(b"A", b"\tB")]


@pytest.mark.parametrize("new_key_chance", [0, 0.1, 0.5, 0.9, 1])
def test_grouping_by_slices_equals_the_plain_loop(new_key_chance):
    def through(group, batches, seed):
        rng = random.Random(seed)  # Says how many of each key's values the reducer reads.
        return [
            (encoded_key, key, list(islice(values, rng.choice([0, 1, 3, None]))))
            for encoded_key, key, values in each_group(group(iter(batches)))
        ]

    for seed in range(100):
        rng, batches = random.Random(seed), []
        for _ in range(seed % 8):
            values = [rng.random() for _ in range(rng.randint(1, 6))]
            starts = [
                index
                for index in range(len(values))
                if rng.random() < new_key_chance or not (batches or index)
            ]
            keys = [rng.random() for _ in starts]
            batches.append(DecodedBatch(values, starts, [b"%a" % key for key in keys], keys))
        assert through(groups_of, batches, seed) == through(plain_groups_of, batches, seed), seed


def groups_through(protocol, pairs, batch_size):
    codec = codec_for(protocol())
    batches = in_batches_of(batch_size, flatten(codec.encode(pairs)))
    return each_group(codec.groups(batches, new_attempt()))


@pytest.mark.parametrize("protocol", [JSONProtocol, ReprProtocol])
@given(keys=st.lists(st.integers(0, 3)), batch_size=st.integers(1, 6), read=st.integers(0, 9))
def test_groups_are_whole_however_they_are_batched_and_read(protocol, keys, batch_size, read):
    pairs = [([key], number) for number, key in enumerate(keys)]
    got = [
        (key.pop(), list(islice(values, read)))  # The reducer may change its key.
        for _, key, values in groups_through(protocol, pairs, batch_size)
    ]
    runs = groupby(range(len(keys)), keys.__getitem__)
    assert got == [(key, list(numbers)[:read]) for key, numbers in runs]


def test_values_that_are_kept_for_later_are_whole_or_refused():
    pairs = [("a", 1), ("a", 2), ("b", 3), ("b", 4), ("c", 5)]
    kept = {key: values for _, key, values in groups_through(JSONProtocol, pairs, 3)}
    assert (list(kept["a"]), list(kept["c"])) == ([1, 2], [5])
    with pytest.raises(JobError, match="take list"):
        list(kept["b"])
