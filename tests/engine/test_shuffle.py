import io
import random
from itertools import islice

import pytest

from mrclient.engine.shuffle import runs
from mrclient.engine.shuffle import sort as merge
from mrclient.engine.shuffle import sort as sorter
from mrclient.engine.shuffle.records import Batch, Ordering, by_key, by_key_and_value, memory_loads
from tests.support.engine import flatten, in_batches_of, new_attempt


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_BYTES", 40)
    monkeypatch.setattr("mrclient.engine.shuffle.records.BATCH_RECORDS", 5)
    monkeypatch.setattr(merge, "FAN_IN", 3)


def random_records(rng, count):
    keys = rng.choice([1, 4, 1000])
    return [(b"%d" % rng.randrange(keys), rng.randbytes(rng.randrange(9))) for _ in range(count)]


def in_batches(rng, records):
    start = 0
    while start < len(records):
        yield Batch.of(records[start : (start := start + rng.randrange(1, 12))])


@pytest.mark.parametrize("sort_key", [by_key, by_key_and_value])
@pytest.mark.parametrize("seed", range(50))
def test_merging_equals_a_stable_sort(seed, sort_key):
    rng = random.Random(seed)
    inputs = [sorted(random_records(rng, rng.randrange(60)), key=sort_key) for _ in range(seed % 7)]
    merged = merge.merge([in_batches(rng, records) for records in inputs], sort_key)
    plain = merge.plain_merge([in_batches(rng, records) for records in inputs], sort_key)
    assert flatten(merged) == list(plain) == sorted(flatten(inputs), key=sort_key)


def test_merging_one_endless_key_holds_only_a_block_of_each_run():
    def endless(value):
        while True:
            yield Batch.of([(b"key", value)] * 10)

    merged = merge.merge([endless(b"first"), endless(b"second")], by_key)
    assert set(flatten(islice(merged, 100))) == {(b"key", b"first")}


@pytest.mark.parametrize("sort_key", [by_key, by_key_and_value])
@pytest.mark.parametrize(
    ("memory_bytes", "load_records"), [(1 << 30, 999), (1 << 30, 40), (9000, 58), (1, 999)]
)
@pytest.mark.parametrize("seed", range(8))
def test_spilling_keeps_the_order_and_batching_changes_no_digest(
    seed, memory_bytes, load_records, sort_key, tmp_path, monkeypatch
):
    monkeypatch.setattr(sorter, "LOAD_RECORDS", load_records)
    monkeypatch.setattr(sorter, "LOAD_RECORDS_PER_REDUCER", 1)
    rng = random.Random(seed)
    records, ordering = random_records(rng, 400), Ordering(sort_key=sort_key)
    output = tmp_path / "output"

    def sort(batches):
        attempt = new_attempt(memory_bytes, reducers=3)
        result = sorter.Sorter(attempt, sort_key, ordering.shares, tmp_path).sort(batches, output)
        assert bool(attempt.counters) == (memory_bytes < 1 << 30 or load_records < len(records))
        return result

    partitions = sort(in_batches(rng, records))
    assert partitions == sort([Batch.of(records)])
    assert list(tmp_path.iterdir()) == [output]
    for reducer, partition in enumerate(partitions):
        share = [record for record in records if ordering.partition(record[0]) % 3 == reducer]
        run = runs.Run(output, partition.offset, partition.size)
        assert flatten(run.read()) == sorted(share, key=sort_key)


@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_loads_hold_the_same_records_however_they_were_batched(batch_size):
    records = [(b"%02d" % number, b"") for number in range(100)]
    for limits in [Batch.of(records[:30]).counted_bytes()], [1 << 30, 30]:
        loads = map(list, memory_loads(in_batches_of(batch_size, records), *limits))
        assert list(loads) == [records[:30], records[30:60], records[60:90], records[90:]]


@pytest.mark.parametrize("sizes", [[0, 0, 99, 1, 30, 30, 0], [99, 0, 0], [12] * 50])
def test_only_a_single_record_makes_a_block_too_large(sizes):
    records, stream = [(b"k", bytes(size)) for size in sizes], io.BytesIO()
    size = runs.write_run([Batch.of(records)], stream).size
    blocks = list(runs.Run(stream.getvalue(), 0, size).read())
    assert flatten(blocks) == records
    assert all(len(b) == 1 or sum(map(len, b.values)) <= runs.BLOCK_BYTES for b in blocks)


def test_a_block_is_its_length_and_then_two_arrays_in_messagepack():
    stream = io.BytesIO()
    runs.write_run([Batch([b"a", b""], [b"\xff", b"12"])], stream)
    block = bytes.fromhex("92  92 c40161 c400  92 c401ff c4023132")
    assert stream.getvalue() == len(block).to_bytes(8, "little") + block


def test_a_key_may_be_of_a_subclass_of_bytes():
    """`BytesValueProtocol` hands on whatever the job yields, such as `numpy.bytes_`."""

    class Key(bytes):
        pass

    stream = io.BytesIO()
    size = runs.write_run([Batch([Key(b"a")], [b""])], stream).size
    assert flatten(runs.Run(stream.getvalue(), 0, size).read()) == [(b"a", b"")]


@pytest.mark.full
def test_a_record_may_be_larger_than_msgpacks_usual_limit():
    batch, stream = Batch([b"key"], [bytes(101 << 20)]), io.BytesIO()
    size = runs.write_run([batch], stream).size
    (read,) = runs.Run(stream.getvalue(), 0, size).read()
    assert (read.keys, len(read.values[0])) == ([b"key"], 101 << 20)


LINES_BY_LENGTH = """
    class Job(MRJob):
        def mapper(self, _, line):
            yield len(line), line
        def reducer(self, length, lines):
            yield length, list(lines)
"""


@pytest.mark.parametrize("memory_bytes", [1, 500, 1 << 20])
def test_values_arrive_by_split_and_then_as_emitted(fake_cluster, memory_bytes):
    numbers = random.Random(1).sample(range(10, 1000), 300)
    data = "".join(f"{number}\n" for number in numbers).encode()
    outcome = fake_cluster.run(LINES_BY_LENGTH, data, "--maps=11", memory_bytes=memory_bytes)
    assert outcome.lines == [
        f"{length}\t{[str(n) for n in numbers if len(str(n)) == length]}".replace("'", '"')
        for length in (2, 3)
    ]
    for fractions in outcome.reports:
        assert fractions == sorted(fractions)
        assert fractions[-1] == 1


class Dropped(io.BytesIO):
    def read(self, size=-1):
        if self.tell():
            raise ConnectionResetError("reset")
        return super().read(5)


def refuse(data):
    raise ConnectionRefusedError("refused")


@pytest.mark.parametrize(
    ("serve", "reason"),
    [
        (lambda data: io.BytesIO(data[:-3]), "ends 3 bytes early"),
        (lambda data: io.BytesIO(data.replace(b"one", b"One")), "does not match its digest"),
        (Dropped, "cannot be read: reset"),
        (refuse, "cannot be read: refused"),
    ],
)
@pytest.mark.parametrize("memory_bytes", [1, 1 << 20])
def test_bad_map_output_is_blamed_on_its_map(fake_cluster, serve, reason, memory_bytes):
    fake_cluster.serve = serve
    outcome = fake_cluster.run(LINES_BY_LENGTH, b"one\ntwo\n", memory_bytes=memory_bytes)
    assert outcome.failure.lost_map_attempt == "map0-0"
    assert outcome.failure.summary.endswith(reason)
    assert not list(fake_cluster.folder.rglob("*.part"))
