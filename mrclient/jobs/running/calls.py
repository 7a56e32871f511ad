"""Calling the user's generators, and joining all that they yield into one stream of pairs.

The Python loops here run once for each call. `chain` hands on the pairs, which are many more, in C.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from mrclient.engine import counters
from mrclient.engine.attempt import Attempt
from mrclient.engine.lines import LineBlock
from mrclient.jobs.running.codecs import Codec, Group
from mrclient.jobs.step import Pair, Stage

Results = Iterator[Iterable[Pair] | None]


def map_pairs(
    stage: Stage, blocks: Iterable[LineBlock], codec: Codec, attempt: Attempt
) -> Iterator[Pair]:
    def results() -> Results:
        yield stage.init()
        mapper, calls_left = stage.function, 1
        for block in blocks:
            for key, value in codec.read_lines(block, attempt):
                yield mapper(key, value)
                if not (calls_left := calls_left - 1):
                    calls_left = attempt.pace()
        yield stage.final()

    return chain.from_iterable(filter(None, results()))


def reduce_pairs(stage: Stage, groups: Iterable[Group], attempt: Attempt) -> Iterator[Pair]:
    """Run a reducer or a combiner."""

    def results() -> Results:
        # A combiner interrupts its mapper, whose line is to blame again afterwards.
        interrupted, attempt.working_on = attempt.working_on, None
        yield stage.init()
        reducer, calls, next_report = stage.function, 0, 1
        for encoded_key, key, values in groups:
            attempt.working_on = encoded_key
            yield reducer(key, values)
            if (calls := calls + 1) == next_report:
                next_report += attempt.pace()
        attempt.working_on = None
        if attempt.task.kind == "reduce":
            attempt.count(counters.REDUCE_INPUT_GROUPS, calls)
        yield stage.final()
        attempt.working_on = interrupted

    return chain.from_iterable(filter(None, results()))
