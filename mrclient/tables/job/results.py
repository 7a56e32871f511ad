"""A job's pairs, kept in local temporary files: they take no memory, and hold no staging."""

import pickle
import shutil
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp

from dfswire.messages.tasks import Counters
from dfswire.text import MIB, count_of
from mrclient.submit.inputs import Dfs
from mrclient.tables.job.feeds import frame, read_frames
from mrclient.tables.job.shuffle import Pair

FILE_BYTES = 32 * MIB
"""A task that is given part of a file skips through it from the start, so files are short."""


class Result:
    """Pairs that can be read any number of times. Their files go when this object does."""

    def __init__(
        self,
        pickled_pairs: Iterable[bytes],
        cluster: Dfs | None = None,
        counters: Counters | None = None,
    ) -> None:
        self.cluster = cluster
        """Where the job ran, and so where one that reads this result will."""
        self.counters = counters or {}
        self.files: list[Path] = []
        self._count = 0
        folder = Path(mkdtemp(prefix="minidfs-result-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        unwritten = iter(pickled_pairs)
        for first in unwritten:
            self.files.append(folder / f"pairs-{len(self.files)}")
            with self.files[-1].open("wb") as file:
                for pickled_pair in chain([first], unwritten):
                    file.write(frame(b"", pickled_pair))
                    self._count += 1
                    if file.tell() >= FILE_BYTES:
                        break

    def __repr__(self) -> str:
        return f"<Result of {count_of(self._count, 'pair')}>"

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Pair]:
        for path in self.files:
            with path.open("rb") as file:
                for _, pickled_pair in read_frames(file):
                    yield pickle.loads(pickled_pair)

    def read_all(self) -> list[Pair]:
        return list(self)
