"""Reed-Solomon coding: how any k of k + m fragments give a chunk back.

A chunk is dealt out in *stripes* of k *cells*, each a segment long. Data fragment i is cell i of
every stripe. The last stripe has shorter cells, padded with zeros, so all fragments are as long.

Each byte of a parity cell is a weighted sum of the k data bytes at its place. So every cell, data
or parity, is one linear equation in k unknowns, and any k of them can be solved. The numbers are
those of the field GF(256), in which every result is again a byte, and adding is XOR.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from operator import xor

from dfswire.coding import Coding
from dfswire.replicas.checksums import SEGMENT_BYTES

Cell = bytes | memoryview

_POWERS = [1]
"""Of 2. They run through every byte but 0, so a product is found by adding logarithms."""
while len(_POWERS) < 255:
    _POWERS.append(_POWERS[-1] << 1 ^ (0x11D if _POWERS[-1] & 0x80 else 0))
_LOGS = {power: exponent for exponent, power in enumerate(_POWERS)}


def _times(a: int, b: int) -> int:
    return _POWERS[(_LOGS[a] + _LOGS[b]) % 255] if a and b else 0


def _over(a: int, b: int) -> int:
    return _times(a, _POWERS[-_LOGS[b]])


def stripe_size(coding: Coding) -> int:
    return coding.k * SEGMENT_BYTES


def encode(coding: Coding, data: Cell, index: int) -> bytes:
    """Fragment `index` of `data`, which is a chunk, or whole stripes of one, or its end."""
    view, step, cells = memoryview(data), stripe_size(coding), []
    for stripe in (view[start : start + step] for start in range(0, len(view), step)):
        size = coding.fragment_size(len(stripe))
        given = [bytes(stripe[i * size :][:size]).ljust(size, b"\0") for i in range(coding.k)]
        cells.append(_weighted_sum(_equation(coding, index), given))
    return b"".join(cells)


def decode(coding: Coding, given: Mapping[int, Cell]) -> list[Cell]:
    """One stripe's data cells, with their padding, from any k of its cells by their index."""
    cells = dict(given)
    for index in range(coding.k):
        if index not in cells:
            # Cells that were just rebuilt serve too, so the last one needs no more than XOR.
            known = tuple(sorted(cells)[: coding.k])
            cells[index] = _weighted_sum(_solve(coding, known)[index], [cells[i] for i in known])
    return [cells[index] for index in range(coding.k)]


@cache
def _equation(coding: Coding, index: int) -> list[int]:
    """The weight of each data cell in cell `index`.

    Those for parity are a Cauchy matrix, 1 / (x + y), of which every square part can be inverted.
    Scaling a column keeps that so. Here it makes the first parity cell a plain XOR.
    """
    if index < coding.k:
        return [int(column == index) for column in range(coding.k)]
    return [_over(coding.k ^ column, index ^ column) for column in range(coding.k)]


@cache
def _solve(coding: Coding, known: tuple[int, ...]) -> list[list[int]]:
    """For each data cell, the weight of each known cell in it, by Gauss-Jordan elimination."""
    k = coding.k
    rows = [_equation(coding, index) + _equation(coding, at) for at, index in enumerate(known)]
    for column in range(k):
        found = rows.pop(next(at for at in range(column, k) if rows[at][column]))
        pivot = [_over(weight, found[column]) for weight in found]
        rows = [
            [a ^ _times(row[column], b) for a, b in zip(row, pivot, strict=True)] for row in rows
        ]
        rows.insert(column, pivot)
    return [row[k:] for row in rows]


@cache
def _times_table(weight: int) -> bytes:
    return bytes(_times(weight, byte) for byte in range(256))


def _weighted_sum(weights: list[int], cells: Iterable[Cell]) -> Cell:
    """A loop over bytes would be far too slow, so each step takes a whole cell."""
    terms = [
        cell if weight == 1 else bytearray(cell).translate(_times_table(weight))
        for weight, cell in zip(weights, cells, strict=True)
        if weight
    ]
    if len(terms) == 1:
        return memoryview(terms[0])
    if len(terms[0]) == SEGMENT_BYTES and _has_numpy():
        import numpy

        return reduce(xor, (numpy.frombuffer(term, "u1") for term in terms)).data
    total: int = reduce(xor, (int.from_bytes(term, "little") for term in terms))
    return total.to_bytes(len(terms[0]), "little")


@cache
def _has_numpy() -> bool:
    """It is optional, and slow to import, but its XOR is many times as fast as that of integers."""
    with suppress(ImportError):
        return bool(import_module("numpy"))
    return False
