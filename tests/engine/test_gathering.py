"""The dict that gathers pairs by key must act just like encoding and sorting them."""

import collections
import dataclasses
import datetime
import decimal
import enum
import json
import random

import pytest

from mrclient.engine.shuffle import lines_by_key
from mrclient.engine.shuffle.records import Batch, by_key
from mrclient.jobs.protocol import JSONProtocol
from mrclient.jobs.task import gathering
from mrclient.jobs.task.codecs import Codec, JSONCodec
from mrclient.jobs.task.gathering import gathered_records, group_by_sorting, group_in_dict
from tests.support.engine import each_group, flatten, in_batches_of, new_attempt


class Colour(enum.IntEnum):
    RED = 1


class Word(str):
    pass


TRAPS = [
    *(1, 1.0, True, Colour.RED, 0, 0.0, -0.0, False, None, 2**70, float("nan"), float("inf")),
    *("1", "true", '"1"', "", "a", Word("a"), "é", "\ud800", "tab\tand\nbreak"),
    *((1, 2), [1, 2], (1.0, 2), {1: (2,)}, {"1": [2]}),
    *(-(2**63) - 1, 10**400, 1e16, 5e-324, 0.1 + 0.2, [], {}),
    *("\udc80", "\ud800A", "\0\r\x0b\x1c\x7f\x85\u2028", "😀", "long" * 100),
    *(collections.namedtuple("Point", "x y")(1, 2), collections.Counter("aa"), {None: 1, 1.5: 2}),
]
NOT_JSON = [
    *(b"bytes", bytearray(), {1}, decimal.Decimal(1), datetime.date.min, {(1,): 2}),
    *(enum.Enum("Plain", "A").A, dataclasses.make_dataclass("Empty", [])()),
]


def trap(rng, depth=0):
    """One of the traps, perhaps within lists, tuples and dicts."""
    if depth == 3 or rng.random() < 0.6:
        return rng.choice(TRAPS)
    items = [trap(rng, depth + 1) for _ in range(rng.randint(1, 2))]
    return rng.choice([items, tuple(items), dict(zip("ab", items, strict=False))])


def through_the_shuffle(pairs, memory_bytes=1 << 20, batch_records=7):
    rest = iter(pairs)
    records = flatten(gathered_records(rest, new_attempt(memory_bytes)))
    records += flatten(JSONCodec(JSONProtocol()).encode(rest))
    batches = in_batches_of(batch_records, sorted(records, key=by_key))
    return JSONCodec(JSONProtocol()).groups(batches, new_attempt())


def spelled_out(all_groups):
    """As reprs, which tell 1 from 1.0 and a tuple from a list."""
    return [(text, repr(key), repr(list(values))) for text, key, values in each_group(all_groups)]


def model(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(json.dumps(key).encode(), []).append(json.loads(json.dumps(value)))
    return [(text, repr(json.loads(text)), repr(groups[text])) for text in sorted(groups)]


@pytest.mark.parametrize("seed", range(20))
def test_grouping_equals_a_round_trip_through_json(seed, monkeypatch):
    rng = random.Random(seed)
    pairs = [(rng.choice(["a", "1", "é"]), 1) for _ in range(seed)]
    pairs += [(rng.choice(TRAPS), rng.choice([1, trap(rng)])) for _ in range(200)]
    codec = JSONCodec(JSONProtocol())
    (in_dict,) = group_in_dict(iter(pairs), new_attempt())
    (by_sorting,) = group_by_sorting(iter(pairs), new_attempt(), codec, by_key)
    assert spelled_out(in_dict) == spelled_out(by_sorting) == model(pairs)
    monkeypatch.setattr(lines_by_key, "RECORD_BYTES", rng.choice([1, 20, 1000]))
    shuffled = through_the_shuffle(pairs, rng.choice([1, 3000, 1 << 20]), rng.randint(1, 50))
    assert spelled_out(shuffled) == model(pairs)


@pytest.mark.parametrize("value", NOT_JSON, ids=lambda value: type(value).__name__)
def test_what_json_refuses_is_refused_as_it_is_yielded(value):
    for wrapped in value, ("tag", [value]), {"name": value}:
        pairs = iter([("key", wrapped), ("next", 1)])
        with pytest.raises(TypeError, match=r"JSON serializable|keys must be"):
            list(gathered_records(pairs, new_attempt()))
        assert next(pairs) == ("next", 1)


def test_a_hot_key_is_shuffled_combined_and_decoded_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr(gathering, "COMBINED_BYTES", 100_000)
    numbers = list(range(100_000, 200_000))
    pairs = [("hot", number) for number in numbers]
    records = flatten(gathered_records(iter(pairs), new_attempt()))
    assert max(len(lines) for _, lines in records) < lines_by_key.RECORD_BYTES + 7
    decoded = list(JSONCodec(JSONProtocol())._decode([Batch.of(records)], new_attempt()))
    assert max(len(batch.values) for batch in decoded) < 40_000
    assert [value for batch in decoded for value in batch.values] == numbers
    (groups,) = group_in_dict(iter([("hot", 1), *pairs]), new_attempt())
    calls = [list(values) for _, _, values in each_group(groups)]
    assert len(calls) == 7
    assert flatten(calls) == [1, *numbers]


@pytest.mark.parametrize("pair", [lambda n: (f"{n:10000}", 2), lambda n: ("key", f"{n:10000}")])
def test_long_keys_and_values_fill_the_table_at_once(pair):
    numbers = iter(range(10**6))
    next(gathered_records(map(pair, numbers), new_attempt(100_000)))
    assert next(numbers) == 10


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
    for each in groups, through_the_shuffle(pairs()):
        assert [list(values) for _, _, values in each_group(each)] == [[[0], [0, 1], [0, 1, 2]]]


@pytest.mark.parametrize("pair", [lambda n: (f"word{n}", 1), lambda n: ("key", n)])
def test_an_endless_mapper_is_combined_a_memory_at_a_time(pair):
    rounds = group_in_dict(map(pair, range(10**12)), new_attempt(100_000))
    for _ in range(3):
        assert 0 < sum(1 for _, _, values in next(rounds) for _ in values) < 30_000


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


def test_counters_count_pairs_although_a_keys_values_travel_together(fake_cluster):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                for word in line.split():
                    yield word, (word, 0.5)
            def reducer(self, word, values):
                yield word, next(values)
    """
    outcome = fake_cluster.run(source, b"a bb a\n" * 40, "--maps=2")
    counters = outcome.counters["minidfs"]
    assert outcome.lines == ['"a"\t["a", 0.5]', '"bb"\t["bb", 0.5]']
    assert counters["map output records"] == counters["reduce input records"] == 120


@pytest.mark.parametrize("seed", range(10))
def test_lines_that_travel_together_arrive_as_if_sorted_however_a_pipe_cut_them(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(lines_by_key, "RECORD_BYTES", rng.choice([1, 20, 1000]))
    texts = [b"", b"a", b"a\tb", b"\x0b\x85\xff", b"long" * 20]
    records = [(rng.choice(texts), rng.choice(texts)) for _ in range(300)]
    memory_bytes = rng.choice([1, 3000, 1 << 20])
    sent, again = (
        flatten(lines_by_key.together(in_batches_of(size, records), new_attempt(memory_bytes)))
        for size in (7, 100)
    )
    assert sent == again
    arrived = lines_by_key.apart(in_batches_of(9, sorted(sent, key=by_key)), new_attempt())
    assert flatten(arrived) == sorted(records, key=by_key)


@pytest.mark.parametrize(("distinct_keys", "records_sent"), [(10, 10), (40_000, 80_000)])
def test_gathering_goes_on_only_if_keys_came_twice_in_its_trial(distinct_keys, records_sent):
    records = [(b"%d" % (number % distinct_keys), b"") for number in range(80_000)]
    attempt = new_attempt(100 << 20)
    assert len(flatten(lines_by_key.together(in_batches_of(999, records), attempt))) == records_sent
    pairs = ((key.decode(), 1) for key, _ in records)
    gathered = flatten(gathered_records(pairs, attempt))
    assert len({key for key, _ in gathered}) + len(list(pairs)) == records_sent


def test_values_keep_their_order_where_gathering_gives_up(fake_cluster):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                for number in range(40_000):
                    yield number % 20_000, (number, 0.5)
            def reducer(self, key, values):
                if list(values) != [[key, 0.5], [key + 20_000, 0.5]]:
                    yield key, "wrong"
    """
    outcome = fake_cluster.run(source, b"once\n")
    counters = outcome.counters["minidfs"]
    assert outcome.lines == []
    assert counters["map output records"] == counters["reduce input records"] == 40_000
