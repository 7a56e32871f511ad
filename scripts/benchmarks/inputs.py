"""Seeded input files. Each is synced, so that writing it slows no measurement."""

import base64
import os
from collections.abc import Iterable, Iterator
from itertools import accumulate, count, islice
from pathlib import Path
from random import Random

from dfslab.samples import sample
from dfswire.text import KIB, MIB

VOCABULARY = 200_000


def save(path: Path, pieces: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(pieces)
    os.sync()
    return path


def noise(size: int) -> Iterator[bytes]:
    random = Random(1)
    return (random.randbytes(MIB) for _ in range(size // MIB))


def small_files(folder: Path, files: int) -> Path:
    random = Random(1)
    folder.mkdir()
    for number in range(files):
        (folder / f"file-{number}").write_bytes(random.randbytes(4 * KIB))
    os.sync()
    return folder


def text(size: int) -> Iterator[bytes]:
    """Twelve words a line. They follow Zipf's law, and the commoner ones are shorter."""
    random, words = Random(1), {}
    while len(words) < VOCABULARY:
        length = len(str(len(words))) + random.randint(1, 4)
        words[bytes(random.choices(b"abcdefghijklmnopqrstuvwxyz", k=length))] = None
    vocabulary, weights = list(words), list(accumulate(1 / r for r in range(1, VOCABULARY + 1)))
    while size > 0:
        drawn = [iter(random.choices(vocabulary, cum_weights=weights, k=120_000))] * 12
        piece = b"\n".join(map(b" ".join, zip(*drawn, strict=True))) + b"\n"
        size -= len(piece)
        yield piece


def records(size: int) -> Iterator[bytes]:
    """Lines of 100 bytes: a key of 10, a tab, and a value of 88."""
    random = Random(1)
    for _ in range(size // 1_000_000):
        chars = base64.b64encode(random.randbytes(750_000))
        starts = range(0, len(chars), 100)
        yield b"".join([b"%s\t%s\n" % (chars[s : s + 10], chars[s + 12 : s + 100]) for s in starts])


def wide_flights(size: int) -> Iterator[bytes]:
    """The flights over and over, padded to the 19 columns and 90 bytes a row of the original."""
    header, *rows = b"".join(sample("flights")).splitlines()
    yield header + b"".join(b",extra%d" % number for number in range(12)) + b"\n"
    random = Random(1)
    padding = b",2013,%d,%d,%d,%d,%d,N%dUA,EWR,IAH,%d,%d,2013-01-01T10:00:00Z\n"
    draws = iter(lambda: random.randrange(2400), None)
    year = b"".join(row + padding % tuple(islice(draws, 8)) for row in rows)
    for _ in range(round(size / len(year))):
        yield year


def keyed_rows(size: int, seed: int, hot_rows: int = 0) -> Iterator[bytes]:
    """CSV of 100 bytes a row. Each id comes once, in random order, but the first rows have 0."""
    import numpy as np
    import polars as pl

    ids = np.random.default_rng(seed).permutation(size // 100) + 10_000_000
    ids[:hot_rows] = 0
    for start in range(0, len(ids), 500_000):
        mixed = pl.col("id").hash(seed)
        rows = pl.DataFrame({"id": ids[start : start + 500_000]}).with_columns(
            region=pl.format("region {}", mixed % 20 + 10),
            amount=mixed % 9000 + 1000,
            note=pl.format("note {}", mixed).str.pad_end(75, "x"),
        )
        yield rows.write_csv(include_header=not start).encode()


def graph(size: int) -> Iterator[bytes]:
    """A page a line, and then its 1 to 17 links. Low numbers are linked to more often."""
    random, pages = Random(1), size // 63
    for page in range(pages):
        links = (int(pages * random.random() ** 2) for _ in range(random.randint(1, 17)))
        yield b"%d %s\n" % (page, b" ".join(b"%d" % link for link in links))


def documents(size: int) -> Iterator[bytes]:
    """The lines of `text`, each after a name of its own."""
    names = count()
    for piece in text(size):
        yield b"".join(b"doc%d %s" % (next(names), line) for line in piece.splitlines(True))


def customers(number: int) -> Iterator[bytes]:
    """CSV of about 40 bytes a row: id, name and city."""
    random = Random(1)
    for customer in range(number):
        name = random.randbytes(10).hex().encode()
        yield b"c%d,%s,city %d\n" % (customer, name, random.randrange(1000))


def orders(size: int, customers: int) -> Iterator[bytes]:
    """CSV of about 50 bytes a row: id, customer, one of 1,000 products, amount and time."""
    random = Random(2).random
    for order in range(size // 50):
        fields = order, customers * random(), 1000 * random(), 500 * random(), 10 + 18 * random()
        yield b"o%d,c%d,p%d,%.2f,2013-01-%dT10:00:00Z\n" % fields
