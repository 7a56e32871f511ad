import io
import random

import pytest

from dfswire.messages.tasks import Task
from mrclient.engine.attempt import Attempt
from mrclient.engine.shuffle import merge, runs, sorter
from mrclient.engine.shuffle.records import Ordering, by_key, by_key_and_value


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(runs, "BATCH_BYTES", 700)
    monkeypatch.setattr(sorter, "SLICE_RECORDS", 5)
    monkeypatch.setattr(merge, "FAN_IN", 3)


def random_records(rng, count):
    keys = rng.choice([1, 4, 1000])
    return [(b"%d" % rng.randrange(keys), rng.randbytes(rng.randrange(9))) for _ in range(count)]


def in_batches(rng, records):
    start = 0
    while start < len(records):
        yield records[start : (start := start + rng.randrange(1, 12))]


def flatten(batches):
    return [record for batch in batches for record in batch]


@pytest.mark.parametrize("seed", range(50))
def test_merging_equals_a_stable_sort(seed):
    rng = random.Random(seed)
    inputs = [sorted(random_records(rng, rng.randrange(60)), key=by_key) for _ in range(seed % 7)]
    merged = merge.merge([in_batches(rng, records) for records in inputs], by_key)
    assert flatten(merged) == sorted(flatten(inputs), key=by_key)


def test_merging_one_endless_key_holds_only_a_block_of_each_run():
    def endless(value):
        while True:
            yield [(b"key", value)] * 10

    merged = merge.merge([endless(b"first"), endless(b"second")], by_key)
    assert [next(merged) for _ in range(100)] == [[(b"key", b"first")] * 10] * 100


@pytest.mark.parametrize("sort_key", [by_key, by_key_and_value])
@pytest.mark.parametrize("seed", range(8))
def test_spilling_changes_neither_the_order_nor_the_digests(seed, sort_key, tmp_path):
    rng = random.Random(seed)
    records, ordering = random_records(rng, 400), Ordering(sort_key=sort_key)
    output = tmp_path / "output"
    results = []
    for memory_bytes in (1 << 30, 9000, 1):
        attempt = Attempt(Task("job", 0, "map", 0, reducers=3), lambda *_: None, memory_bytes)
        buffer = sorter.Sorter(attempt, ordering, tmp_path)
        for batch in in_batches(rng, records):
            buffer.add(batch)
        results.append(buffer.finish(output))
        assert bool(attempt.counters) == (memory_bytes < 1 << 30)
        assert list(tmp_path.iterdir()) == [output]
        for reducer, partition in enumerate(results[-1]):
            share = [record for record in records if ordering.partition(record[0]) % 3 == reducer]
            run = runs.Run(output, partition.offset, partition.size)
            assert flatten(run.read()) == sorted(share, key=sort_key)
    assert results[0] == results[1] == results[2]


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
