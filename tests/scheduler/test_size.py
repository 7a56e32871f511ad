"""What the scheduler holds for a step is bounded, however the step came by its tasks."""

import os
import tracemalloc

import pytest

from dfswire.limits import MAX_MAPS, MAX_PARTITIONS, MAX_REDUCERS
from dfswire.messages.chunks import LocatedChunk, ReplicaId
from dfswire.messages.tasks import InputFile, Partition, Step, TaskResult
from scheduler.splits import locate_splits
from tests.support.jobs import WORD_COUNT, write_job


def test_a_partition_takes_few_bytes_and_reaches_its_reducer_unchanged(world):
    maps, reducers, for_reducer_1 = 100, 500, {}
    world.submit(["r1n1"] * maps, reducers=reducers)
    tracemalloc.start()
    try:
        for index in range(maps):
            size = 1000 + index
            partitions = tuple(Partition(n * size, size, os.urandom(8)) for n in range(reducers))
            for_reducer_1[index] = partitions[1]
            world.end("r1n1", TaskResult({}, partitions))
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 40 * maps * reducers
    task = world.running()[world.node_running("reduce", 1)]
    assert [source.partition for source in task.map_outputs] == list(for_reducer_1.values())


@pytest.mark.parametrize(
    ("step", "files", "chunks_each", "maps"),
    [
        (Step(MAX_REDUCERS), 1, 1000, 1000),
        (Step(MAX_REDUCERS), 1, 1001, MAX_PARTITIONS // MAX_REDUCERS),
        (Step(5000, reads_step=0), 1500, 2, MAX_PARTITIONS // 5000),
        pytest.param(Step(0), 2, 60_000, MAX_MAPS, marks=pytest.mark.full),
    ],
)
def test_chunks_share_maps_when_one_each_would_pass_the_limit(step, files, chunks_each, maps):
    inputs = tuple(InputFile(f"f{n}", f"/f{n}", chunks_each * 1024) for n in range(files))
    chunks = [LocatedChunk(ReplicaId(n, 1), n * 1024, 1024, b"", ()) for n in range(chunks_each)]
    splits = locate_splits(step, inputs, {file.path: chunks for file in inputs})
    assert len(splits) == maps
    covered = [(p.file, at) for s in splits for p in s.pieces for at in range(p.start, p.end, 1024)]
    assert covered == [(file, chunk.offset) for file in inputs for chunk in chunks]


def test_too_many_tasks_are_refused_before_the_input_is_read(dfs, tmp_path):
    job = write_job(tmp_path, WORD_COUNT)
    with dfs.start("run", job, "--maps", MAX_MAPS, "--reducers", MAX_REDUCERS) as run:
        assert run.wait(60) == 1  # Its input is still open.
        assert "100,000 maps are too many for 10,000 reducers" in run.stderr.read().decode()
