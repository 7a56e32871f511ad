"""Hadoop's `aggregate` reducer. The key `LongValueSum:word` asks for the sum of word's values."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, groupby
from math import isfinite, isnan
from operator import itemgetter

from dfswire.errors import JobError
from mrclient.engine.input.lines import excerpt
from mrclient.engine.shuffle.records import Batch, Record

RESULTS_IN_A_BATCH = 1024

_FUNCTIONS: dict[bytes, Callable[[Iterator[bytes]], bytes]] = {
    b"LongValueSum": lambda values: b"%d" % sum(map(int, values)),
    b"LongValueMax": lambda values: b"%d" % max(map(int, values)),
    b"LongValueMin": lambda values: b"%d" % min(map(int, values)),
    b"DoubleValueSum": lambda values: java_double(sum(map(float, values))).encode(),
    b"StringValueMax": max,
    b"StringValueMin": min,
    b"UniqValueCount": lambda values: b"%d" % len(set(values)),
}


def aggregate(batches: Iterable[Batch]) -> Iterator[Batch]:
    results: list[Record] = []
    for key, records in groupby(chain.from_iterable(batches), itemgetter(0)):
        function, colon, name = key.partition(b":")
        if not colon or function not in _FUNCTIONS:
            known = b", ".join(_FUNCTIONS).decode()
            raise JobError(f"aggregate got the key {excerpt(key)!r}; it has only {known}")
        try:
            results.append((name, _FUNCTIONS[function](map(itemgetter(1), records))))
        except ValueError as error:
            raise JobError(f"aggregate needs numbers for {excerpt(key)!r}: {error}") from None
        if len(results) == RESULTS_IN_A_BATCH:
            yield Batch.of(results)
            results = []
    yield Batch.of(results)


def java_double(number: float) -> str:
    """As Java prints it, such as `1.5E7`."""
    if not isfinite(number):
        return "NaN" if isnan(number) else str(Decimal(number))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
