"""The dict that groups pairs for a combiner must act just like encoding and sorting them."""

import enum
import json
import random

import pytest

from mrclient.engine.shuffle.records import by_key
from mrclient.jobs.protocol import JSONProtocol
from mrclient.jobs.task.codecs import Codec, JSONCodec
from mrclient.jobs.task.gathering import group_by_sorting, group_in_dict
from tests.support.engine import each_group, flatten, new_attempt


class Colour(enum.IntEnum):
    RED = 1


class Word(str):
    pass


TRAPS = [
    *(1, 1.0, True, Colour.RED, 0, 0.0, -0.0, False, None, 2**70, float("nan"), float("inf")),
    *("1", "true", '"1"', "", "a", Word("a"), "é", "\ud800", "tab\tand\nbreak"),
    *((1, 2), [1, 2], (1.0, 2), {1: (2,)}, {"1": [2]}),
]


def spelled_out(all_groups):
    """As reprs, which tell 1 from 1.0 and a tuple from a list."""
    return [(text, repr(key), repr(list(values))) for text, key, values in each_group(all_groups)]


def model(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(json.dumps(key).encode(), []).append(json.loads(json.dumps(value)))
    return [(text, repr(json.loads(text)), repr(groups[text])) for text in sorted(groups)]


@pytest.mark.parametrize("seed", range(20))
def test_grouping_equals_a_round_trip_through_json(seed):
    rng = random.Random(seed)
    pairs = [(rng.choice(["a", "1", "é"]), 1) for _ in range(seed)]
    pairs += [(rng.choice(TRAPS), rng.choice([1, rng.choice(TRAPS)])) for _ in range(200)]
    codec = JSONCodec(JSONProtocol())
    (in_dict,) = group_in_dict(iter(pairs), new_attempt())
    (by_sorting,) = group_by_sorting(iter(pairs), new_attempt(), codec, by_key)
    assert spelled_out(in_dict) == spelled_out(by_sorting) == model(pairs)


def test_the_fast_codec_writes_what_the_protocol_would():
    pairs = [(key, value) for key in TRAPS for value in TRAPS]
    fast, plain = (
        list(codec.write_lines(pairs))
        for codec in (JSONCodec(JSONProtocol()), Codec(JSONProtocol()))
    )
    assert fast == plain
    assert list(map(b"\t".join, flatten(JSONCodec(JSONProtocol()).encode(pairs)))) == plain


def test_a_value_is_taken_as_it_was_when_yielded():
    def pairs():
        reused = []
        for number in range(3):
            reused.append(number)
            yield "key", reused

    (groups,) = group_in_dict(pairs(), new_attempt())
    assert [list(values) for _, _, values in each_group(groups)] == [[[0], [0, 1], [0, 1, 2]]]


@pytest.mark.parametrize("pair", [lambda n: (f"word{n}", 1), lambda n: ("key", n)])
def test_an_endless_mapper_is_combined_a_memory_at_a_time(pair):
    rounds = group_in_dict(map(pair, range(10**12)), new_attempt(100_000))
    for _ in range(3):
        assert 0 < sum(1 for _, _, values in next(rounds) for _ in values) < 10_000


@pytest.mark.parametrize("protocol", ["JSONProtocol", "PickleProtocol"])
@pytest.mark.parametrize("memory_bytes", [1, 2000, 1 << 20])
def test_the_answer_does_not_depend_on_how_often_the_combiner_runs(
    fake_cluster, protocol, memory_bytes
):
    source = f"""
        class Job(MRJob):
            INTERNAL_PROTOCOL = {protocol}
            def mapper(self, _, line):
                for word in line.split():
                    yield word, len(word)
            def combiner(self, word, counts):
                yield word, sum(counts)
            reducer = combiner
    """
    outcome = fake_cluster.run(source, b"a bb a\n" * 40, "--maps=2", memory_bytes=memory_bytes)
    counters = outcome.counters["minidfs"]
    assert outcome.lines == ['"a"\t80', '"bb"\t80']
    assert counters["map output records"] == counters["combine input records"] == 120
    assert counters["combine output records"] == counters["reduce input records"]
