"""Gathering a mapper's pairs by key. A record of the shuffle is a key with some of its values."""

import pickle
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from mrclient.engine.shuffle.records import RECORD_OVERHEAD_BYTES, Batch, Record, by_key

Pair = tuple[Any, Any]

VALUE_OVERHEAD_BYTES = 64
_SMALL_AND_IMMUTABLE = {bool, int, float, type(None)}

_END, _NONE, _NUMBER, _TEXT, _BYTES, _MOMENT, _TIME, _DURATION, _TUPLE = (
    bytes([rank]) for rank in range(9)
)
_MINUS_INFINITY, _NEGATIVE, _ZERO, _POSITIVE, _INFINITY, _NAN = (bytes([rank]) for rank in range(6))
_BOOL, _INT, _FLOAT, _DECIMAL, _DATE, _NAIVE, _AWARE = (bytes([rank]) for rank in range(7))
_INVERTED = bytes(reversed(range(256)))
_EPOCH = datetime(1970, 1, 1)


class Group(NamedTuple):
    """A key and its values, with the bytes that the key sorts by."""

    order: bytes
    key: Any
    values: Iterator[Any]


class _Snapshot(bytes):
    """A value as it was when yielded, since its owner may change it. It unpickles as the value."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (bytes(self),)


class Held:
    """A mapper's pairs in memory, by encoded key, which tells 1 from 1.0 and finds NaN again."""

    def __init__(self) -> None:
        self._groups: dict[bytes, tuple[Any, list[Any]]] = {}
        self.pairs = 0
        self.counted_bytes = 0

    def add(self, key: Any, value: Any) -> None:
        order = encode_key(key)
        if (group := self._groups.get(order)) is None:
            group = self._groups[order] = key, []
            self.counted_bytes += 2 * (len(order) + RECORD_OVERHEAD_BYTES)
        if type(value) not in _SMALL_AND_IMMUTABLE:
            value = _Snapshot(cloudpickle.dumps(value))
            self.counted_bytes += len(value)
        group[1].append(value)
        self.pairs += 1
        self.counted_bytes += VALUE_OVERHEAD_BYTES

    def groups(self) -> Iterator[Group]:
        for order, (key, values) in self._groups.items():
            yield Group(order, key, map(_restored, values))

    def records(self) -> Iterator[tuple[Any, Record]]:
        """Each with its key."""
        for order, group in self._groups.items():
            yield group[0], (order, cloudpickle.dumps(group))


def _restored(value: Any) -> Any:
    return pickle.loads(value) if type(value) is _Snapshot else value


def shuffled_groups(batches: Iterable[Batch]) -> Iterator[Group]:
    """A reducer's input. Values are unpickled when asked for, so a key may have any number."""
    for order, records in groupby(chain.from_iterable(batches), by_key):
        unpickled = (pickle.loads(pickled) for _, pickled in records)
        key, first_values = next(unpickled)
        later_values = chain.from_iterable(values for _, values in unpickled)
        yield Group(order, key, chain(first_values, later_values))


def encode_key(key: object) -> bytes:
    """Bytes that sort as the key does, so that the shuffle needs no Python to compare.

    They are never decoded: the key itself travels beside its values. They begin with what the key
    is worth, and end with its types. So 1, 1.0 and True are neighbours, but three keys.
    """
    worth, types = _encode(key)
    return worth + types


def _encode(key: object) -> tuple[bytes, bytes]:
    match key:
        case str():
            return _TEXT + _terminated(key.encode(errors="surrogatepass")), b""
        case bool():
            return _NUMBER + _number(key), _BOOL
        case int():
            return _NUMBER + _number(key), _INT
        case float():
            return _NUMBER + _number(key), _FLOAT
        case tuple():
            parts = [_encode(part) for part in key]
            worth = b"".join([worth for worth, _ in parts])
            return _TUPLE + worth + _END, b"".join([types for _, types in parts])
        case None:
            return _NONE, b""
        case Decimal():
            return _NUMBER + _number(key), _DECIMAL
        case bytes():
            return _BYTES + _terminated(key), b""
    return _encode_time(key) if isinstance(key, date | time | timedelta) else _encode_numpy(key)


def _encode_numpy(key: object) -> tuple[bytes, bytes]:
    import numpy as np  # Late, since it is slow to import and a client seldom needs it.

    match key:
        case np.datetime64() | np.timedelta64() if isinstance(key.item(), int):
            # Finer than Python's own types can hold.
            nanoseconds = _number(int(key.astype(f"{key.dtype.kind}8[ns]").astype(np.int64)))
            if isinstance(key, np.datetime64):
                return _MOMENT + nanoseconds, _NAIVE
            return _DURATION + nanoseconds, b""
        case np.generic() if not isinstance(key.item(), np.generic):
            return _encode(key.item())
    raise _refusal(key)


def _encode_time(key: object) -> tuple[bytes, bytes]:
    match key:
        case datetime() if key.utcoffset() is not None:
            return _MOMENT + _span(key - _EPOCH.replace(tzinfo=UTC)), _AWARE
        case datetime():
            return _MOMENT + _span(key - _EPOCH), _NAIVE
        case date():
            return _MOMENT + _span(key - _EPOCH.date()), _DATE
        case time() if key.tzinfo is None:
            return _TIME + _span(datetime.combine(_EPOCH, key) - _EPOCH), b""
        case timedelta():
            return _DURATION + _span(key), b""
    raise _refusal(key)


def _refusal(key: object) -> TypeError:
    return TypeError(
        "a key must be a number, str, bytes, None, date or time, or a tuple of them, "
        f"not {type(key).__name__}"
    )


def _span(span: timedelta) -> bytes:
    microseconds = (span.days * 86_400 + span.seconds) * 10**6 + span.microseconds
    return _number(microseconds * 1000 + getattr(span, "nanoseconds", 0))  # pandas has those.


def _terminated(data: bytes) -> bytes:
    """So that in a tuple, "a" sorts before "ab" whatever comes next."""
    return data.replace(b"\0", b"\0\xff") + b"\0\0"


@lru_cache(maxsize=4096)
def _number(number: int | float | Decimal) -> bytes:
    """Sign, exponent and digits. `Decimal` holds any integer or float exactly."""
    exact = Decimal(number)
    if exact.is_nan():
        return _NAN
    if exact.is_infinite():
        return _INFINITY if exact > 0 else _MINUS_INFINITY
    if not exact:
        return _ZERO
    digits = f"{exact.copy_abs():e}".partition("e")[0].replace(".", "").rstrip("0")
    size = (exact.adjusted() + 2**31).to_bytes(4) + digits.encode() + _END
    return _POSITIVE + size if exact > 0 else _NEGATIVE + size.translate(_INVERTED)
