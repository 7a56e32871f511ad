"""The map side of the shuffle: partition records, sort them, and spill when memory is full."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dfswire.messages.tasks import Partition
from mrclient.engine import counters
from mrclient.engine.attempt import Attempt
from mrclient.engine.shuffle.merge import merge, merge_down, reporting
from mrclient.engine.shuffle.records import Batch, Ordering, counted_bytes
from mrclient.engine.shuffle.runs import Run, write_run

SLICE_RECORDS = 2048


class Sorter:
    def __init__(
        self,
        attempt: Attempt,
        ordering: Ordering,
        folder: Path,
        reducers_of: Callable[[Batch], Iterable[int]] | None = None,
    ) -> None:
        """`reducers_of` picks each record's reducer. By default, the ordering's hash does."""
        self._attempt = attempt
        self._ordering = ordering
        self._folder = folder
        self._reducers = 1 if attempt.is_sampling else attempt.task.reducers
        self._reducers_of = reducers_of or self._hashed
        self._buffers: list[Batch] = [[] for _ in range(self._reducers)]
        self._buffered_bytes = 0
        self._spilled_runs: list[list[Run]] = [[] for _ in range(self._reducers)]
        self._spill_files: list[Path] = []

    def add(self, batch: Batch) -> None:
        buffers = self._buffers
        if self._reducers == 1:
            buffers[0] += batch
        else:
            for reducer, record in zip(self._reducers_of(batch), batch, strict=True):
                buffers[reducer].append(record)
        self._buffered_bytes += counted_bytes(batch)
        if self._buffered_bytes >= self._attempt.memory_bytes:
            self._spill()

    def finish(self, output_file: Path) -> tuple[Partition, ...]:
        """Write one run for each reducer, merged from the spills and what is still in memory."""
        sort_key, report = self._ordering.sort_key, self._attempt.report
        partitions = []
        with output_file.open("wb") as stream:
            for reducer, spilled in enumerate(self._spilled_runs):
                runs = [run.read() for run in merge_down(spilled, sort_key, self._folder, report)]
                merged = merge([*runs, self._drain(reducer)], sort_key)
                partitions.append(write_run(reporting(merged, report), stream))
        for file in self._spill_files:
            file.unlink()
        return tuple(partitions)

    def _hashed(self, batch: Batch) -> list[int]:
        partition, reducers = self._ordering.partition, self._reducers
        return [partition(key) % reducers for key, _ in batch]

    def _spill(self) -> None:
        file = self._folder / f"spill-{len(self._spill_files)}"
        self._spill_files.append(file)
        with file.open("wb") as stream:
            for reducer, spilled in enumerate(self._spilled_runs):
                if self._buffers[reducer]:
                    written = write_run(self._drain(reducer), stream)
                    spilled.append(Run(file, written.offset, written.size))
        self._buffered_bytes = 0
        self._attempt.count(counters.SPILLS)

    def _drain(self, reducer: int) -> Iterator[Batch]:
        records, self._buffers[reducer] = self._buffers[reducer], []
        records.sort(key=self._ordering.sort_key)
        for start in range(0, len(records), SLICE_RECORDS):
            yield records[start : start + SLICE_RECORDS]
