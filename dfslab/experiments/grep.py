"""A job that reads much and shuffles almost nothing, as the MapReduce paper's grep does."""

from collections.abc import Iterable, Iterator

from mrclient import MRJob

WORD = "wisdom"


class Grep(MRJob):
    def mapper(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        if WORD in line:
            yield WORD, 1

    def reducer(self, word: str, ones: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(ones)
