"""The job that drills run. One of its tasks can be held, so that a fault finds it running."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mrclient import MRJob, MRStep

HELD_FILE, RELEASE_FILE = "held", "release"


class WordCount(MRJob):
    """With `--two-steps` it goes on to count how many words occur once, twice, and so on."""

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--two-steps", action="store_true")
        self.add_passthru_arg("--hold", choices=["map", "second-map", "reduce"])
        self.add_passthru_arg("--gate", help="a folder within the cluster's")

    def steps(self) -> list[MRStep]:
        holds: dict[str, Any] = {"mapper_init": self.hold_map, "reducer_init": self.hold_reduce}
        adding: dict[str, Any] = {"combiner": self.add_up, "reducer": self.add_up}
        if not self.options.two_steps:
            return [MRStep(mapper=self.words, **adding, **holds)]
        return [MRStep(mapper=self.words, **adding), MRStep(mapper=self.flip, **adding, **holds)]

    def words(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def flip(self, word: str, count: int) -> Iterator[tuple[int, int]]:
        yield count, 1

    def add_up(self, key: object, counts: Iterable[int]) -> Iterator[tuple[object, int]]:
        yield key, sum(counts)

    def hold_map(self) -> None:
        if self.options.hold == "second-map":
            gate = Path(self.options.gate).resolve()
            node = Path.cwd().relative_to(gate.parent / "nodes").parts[0]
            if not _is_first_to_make(gate / node):
                self._hold()
        elif self.options.hold == "map":
            self._hold()

    def hold_reduce(self) -> None:
        if self.options.hold == "reduce":
            self._hold()

    def _hold(self) -> None:
        gate = Path(self.options.gate)
        if _is_first_to_make(gate / HELD_FILE):
            while not (gate / RELEASE_FILE).exists():
                self.increment_counter("drill", "turns spent held")  # Or it would count as hung.
                time.sleep(0.05)


def _is_first_to_make(file: Path) -> bool:
    try:
        os.close(os.open(file, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True
