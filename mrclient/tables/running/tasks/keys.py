"""Turning a key into bytes that sort as the key does, so the shuffle needs no Python to compare.

The bytes are never decoded: the key itself travels beside its values. They begin with what the key
is worth, and end with its types. So 1, 1.0 and True are neighbours, but three keys.
"""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

_END, _NONE, _NUMBER, _TEXT, _BYTES, _MOMENT, _TIME, _DURATION, _TUPLE = (
    bytes([rank]) for rank in range(9)
)
_MINUS_INFINITY, _NEGATIVE, _ZERO, _POSITIVE, _INFINITY, _NAN = (bytes([rank]) for rank in range(6))
_BOOL, _INT, _FLOAT, _DECIMAL, _DATE, _NAIVE, _AWARE = (bytes([rank]) for rank in range(7))
_INVERTED = bytes(reversed(range(256)))
_EPOCH = datetime(1970, 1, 1)


def encode_key(key: object) -> bytes:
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
