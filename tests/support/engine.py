"""For tests that call the parts of a task directly."""

from dfswire.messages.tasks import Task
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.shuffle.records import Batch


def new_attempt(memory_bytes=1 << 20, reducers=1):
    return TaskAttempt(Task("job", 0, "map", 0, reducers), lambda *_: None, memory_bytes)


def in_batches_of(size, records):
    return [Batch.of(records[start : start + size]) for start in range(0, len(records), size)]


def flatten(batches):
    return [record for batch in batches for record in batch]


def each_group(all_groups):
    """Each encoded key, with the key and its values."""
    for groups in all_groups:
        yield from zip(*groups, strict=True)
