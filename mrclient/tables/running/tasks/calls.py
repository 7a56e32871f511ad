"""Calling the user's functions, so that a failure says what they were working on."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from mrclient.engine import counters
from mrclient.engine.attempt import Attempt
from mrclient.engine.input.pieces import OpenPieces, note_progress
from mrclient.tables.running.tasks.feeds import Feed
from mrclient.tables.running.tasks.grouping import Group, Pair

Function = Callable[[Any, Any], Iterable[Pair] | None]


class Calls:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.describe_work: Callable[[], str] | None = None
        """Set from the start of a call until its last pair has been dealt with."""

    def map(self, mapper: Function, feed: Feed, pieces: OpenPieces) -> Iterator[Pair]:
        attempt = self._attempt
        for number, (piece, stream) in enumerate(pieces):
            for call in feed.calls(piece, stream, (attempt.task.index, number)):
                attempt.count(counters.MAP_INPUT_RECORDS, call.records)
                yield from self._call(mapper, call.arguments, partial(feed.describe, call))
                note_progress(attempt, number, stream)
            attempt.count(counters.MAP_INPUT_BYTES, piece.end - piece.start)

    def reduce(self, reducer: Function, group: Group) -> Iterator[Pair]:
        """Run a reducer or a combiner."""
        self._attempt.report()
        return self._call(reducer, (group.key, group.values), partial(_describe_key, group.key))

    def _call(
        self, function: Function, arguments: tuple[Any, Any], describe: Callable[[], str]
    ) -> Iterator[Pair]:
        # A combiner interrupts its mapper, whose batch is to blame again afterwards.
        interrupted, self.describe_work = self.describe_work, describe
        pairs = function(*arguments)
        for pair in () if pairs is None else pairs:
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise TypeError(
                    f"{name_of(function)} must yield (key, value) pairs, or return a list of "
                    f"them, and gave {reprlib.repr(pair)}"
                )
            yield pair[0], pair[1]
        self.describe_work = interrupted


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _describe_key(key: object) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 200
    return f"the key {brief.repr(key)}"
