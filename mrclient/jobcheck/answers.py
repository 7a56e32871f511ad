"""Whether two runs gave the same answer.

The order of the lines is no part of an answer, nor that of a JSON object's members, nor the
rounding that comes of adding floats in another order.
"""

import json
import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

RELATIVE_TOLERANCE = 1e-8
ABSOLUTE_TOLERANCE = 1e-9
LAST_DIGIT_TOLERANCE = 0.005
"""A job that rounds a result can turn a tiny error into one unit of its last digit. That passes
where the unit is at most this share of the number."""

_NUMBER = re.compile(rb"(?<![\w.])(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![\w.])")


class Difference(NamedTuple):
    """The lines that one answer has and the other lacks."""

    only_first: list[bytes]
    only_second: list[bytes]

    def example(self) -> "Difference":
        """The lines of one key, if possible a key that both answers have."""
        in_second = set(map(_key_of, self.only_second))
        shared = (key for key in map(_key_of, self.only_first) if key in in_second)
        if (key := next(shared, None)) is None:
            return self
        return Difference(*([line for line in lines if _key_of(line) == key] for lines in self))


def difference(first: list[bytes], second: list[bytes]) -> Difference | None:
    counts = Counter(first), Counter(second)
    by_wording: dict[tuple[bytes, ...], tuple[list[_Line], list[_Line]]]
    by_wording = defaultdict(lambda: ([], []))
    for side in 0, 1:
        for line in map(_parse, (counts[side] - counts[1 - side]).elements()):
            by_wording[line.wording][side].append(line)
    found = Difference([], [])
    for ours, theirs in by_wording.values():
        _pair_off(sorted(ours, key=_rank), sorted(theirs, key=_rank), found)
    return found if found.only_first or found.only_second else None


class _Line(NamedTuple):
    text: bytes
    wording: tuple[bytes, ...]
    """All but the numbers."""
    numbers: list[bytes]


def _parse(line: bytes) -> _Line:
    parts = _NUMBER.split(b"\t".join(map(_with_sorted_members, line.split(b"\t"))))
    return _Line(line, tuple(parts[::2]), parts[1::2])


def _with_sorted_members(field: bytes) -> bytes:
    if b"{" in field:
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(field), sort_keys=True).encode()
    return field


def _rank(line: _Line) -> list[float]:
    """Floats are rounded, so that their noise does not decide which lines meet."""
    return [float(n) if _is_whole(n) else float(f"{float(n):.6g}") for n in line.numbers]


def _pair_off(ours: list[_Line], theirs: list[_Line], found: Difference) -> None:
    """Walk two sorted lists together, and note the lines that have no near twin in the other."""
    i = j = 0
    while i < len(ours) and j < len(theirs):
        if all(map(_are_close, ours[i].numbers, theirs[j].numbers)):
            i, j = i + 1, j + 1
        elif _rank(ours[i]) < _rank(theirs[j]):
            found.only_first.append(ours[i].text)
            i += 1
        else:
            found.only_second.append(theirs[j].text)
            j += 1
    found.only_first.extend(line.text for line in ours[i:])
    found.only_second.extend(line.text for line in theirs[j:])


def _are_close(a: bytes, b: bytes) -> bool:
    if _is_whole(a) and _is_whole(b):
        return a == b
    x, y = float(a), float(b)
    if math.isclose(x, y, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE):
        return True
    last_digit = 10.0 ** -max(len(text.partition(b".")[2]) for text in (a, b))
    return abs(x - y) < 1.5 * last_digit and math.isclose(x, y, rel_tol=LAST_DIGIT_TOLERANCE)


def _is_whole(number: bytes) -> bool:
    return number.removeprefix(b"-").isdigit()


def _key_of(line: bytes) -> bytes:
    return line.partition(b"\t")[0]
