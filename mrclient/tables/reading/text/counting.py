"""Questions about every byte of a block, which numpy answers several times as fast as `bytes`.

It is imported late, because that takes longer than a client needs to read the head of a table.
"""

from dfswire.text import KIB

_RETURN, _LINE_FEED = b"\r\n"
_STRETCH_BYTES = 512 * KIB
"""This much, and the result of comparing it, fit the processor's cache."""


def count(data: bytes, code: int) -> int:
    if len(data) <= _STRETCH_BYTES:
        return data.count(code)
    import numpy as np

    codes, starts = np.frombuffer(data, np.uint8), range(0, len(data), _STRETCH_BYTES)
    return sum(int(np.count_nonzero(codes[at : at + _STRETCH_BYTES] == code)) for at in starts)


def count_lines(data: bytes) -> int:
    return count(data, _LINE_FEED)


def has_return_within_a_line(data: bytes) -> bool:
    if _RETURN not in data:
        return False
    import numpy as np

    codes = np.frombuffer(data, np.uint8)
    return bool(((codes[:-1] == _RETURN) & (codes[1:] != _LINE_FEED)).any())


def is_spread_evenly(data: bytes, code: int, per_line: int) -> bool:
    """Whether each line has that many of the byte, given that the total is right."""
    import numpy as np

    codes = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == _LINE_FEED)[:-1] + 1)
    # The narrowest sums are the fastest. One that wraps hides nothing, given the total.
    is_code = (codes == code).view(np.uint8)
    sums = np.add.reduceat(is_code, starts, dtype=np.min_scalar_type(per_line))
    return bool((sums == per_line).all())
