"""Calling the user's generators, and joining all that they yield into one stream of pairs.

The Python loops here run once for many calls. `starmap` makes the calls and `chain` hands on the
pairs, both in C.
"""

from collections.abc import Callable, Iterable, Iterator
from inspect import isgeneratorfunction
from itertools import chain, islice, starmap
from typing import Any

from mrclient.engine import counters
from mrclient.engine.attempt import Attempt
from mrclient.engine.input.lines import LineBlock
from mrclient.jobs.step import Hook, Hooks, Pair
from mrclient.jobs.task.codecs import Codec
from mrclient.jobs.task.groups import Groups

_Calls = tuple[int, Iterator[Pair]]
"""How many calls to make, and the arguments of each."""
_Results = Iterable[Iterable[Pair]]
"""What each of some calls yields."""


def map_pairs(
    stage: Hooks, blocks: Iterable[LineBlock], codec: Codec, attempt: Attempt
) -> Iterator[Pair]:
    calls = ((block.line_count, codec.read_lines(block, attempt)) for block in blocks)
    return _pairs(_results(stage, calls, attempt))


def reduce_pairs(stage: Hooks, all_groups: Iterable[Groups], attempt: Attempt) -> Iterator[Pair]:
    """Run a reducer or a combiner."""

    def calls() -> Iterator[_Calls]:
        total = 0
        for encoded_keys, keys, values in all_groups:
            total += len(keys)
            yield len(keys), zip(attempt.follow(encoded_keys, keys), values, strict=True)
        attempt.working_on = None
        if attempt.task.kind == "reduce":
            attempt.count(counters.REDUCE_INPUT_GROUPS, total)

    def results() -> Iterator[_Results]:
        # A combiner interrupts its mapper, whose line is to blame again afterwards.
        interrupted, attempt.working_on = attempt.working_on, None
        yield from _results(stage, calls(), attempt)
        attempt.working_on = interrupted

    return _pairs(results())


def _results(stage: Hooks, calls: Iterable[_Calls], attempt: Attempt) -> Iterator[_Results]:
    yield [stage.init() or ()]
    function, until_report = _as_generator(stage.function), 1
    for calls_left, arguments in calls:
        while count := min(calls_left, until_report):
            yield starmap(function, islice(arguments, count))
            calls_left -= count
            until_report = until_report - count or attempt.pace()
    yield [stage.final() or ()]


def _pairs(results: Iterable[_Results]) -> Iterator[Pair]:
    return chain.from_iterable(chain.from_iterable(results))


def _as_generator(hook: Hook) -> Callable[[Any, Any], Any]:
    """A plain function may return None, or raise a StopIteration that would pass for the end."""

    def generator(key: Any, value: Any) -> Iterator[Pair]:
        yield from hook(key, value) or ()

    return hook if isgeneratorfunction(hook) else generator
