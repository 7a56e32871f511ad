"""Input for examples and drills, of any size, made without a network. A seed fixes every byte.

Some is real data that ships with minidfs. `data/README.md` says where that comes from.
"""

import io
import lzma
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from functools import cache, partial
from itertools import accumulate, count, islice
from math import cos, pi
from pathlib import Path
from random import Random
from typing import NamedTuple
from zlib import crc32

from dfswire.text import MIB

_DATA_FOLDER = Path(__file__).with_name("data")

BATCH_LINES = 10_000
MADE_UP_BYTES = 4 * MIB

Batches = Iterator[list[bytes]]
"""Lines, with their line breaks, without end."""


def open_flights() -> io.BytesIO:
    """Every flight from New York in 2013, as CSV."""
    return io.BytesIO(lzma.decompress((_DATA_FOLDER / "flights.csv.xz").read_bytes()))


def open_airlines() -> io.BytesIO:
    """The code and name of each carrier, as CSV."""
    return io.BytesIO((_DATA_FOLDER / "airlines.csv").read_bytes())


def open_bible() -> io.BytesIO:
    """The King James Bible, a verse a line."""
    return io.BytesIO(lzma.decompress((_DATA_FOLDER / "kjv.txt.xz").read_bytes()))


class Kind(NamedTuple):
    description: str
    batches: Callable[[Random], Batches]
    real_data: Callable[[], Iterable[bytes]] | None = None


def sample(kind: str, size: int | None = None, seed: int = 0) -> Iterator[bytes]:
    """Whole lines, up to `size` bytes. Without a size, real data comes just as it is."""
    _, batches, real_data = KINDS[kind]
    if size is None and real_data:
        yield b"".join(real_data())
        return
    bytes_left = MADE_UP_BYTES if size is None else size
    for batch in batches(Random(seed)):
        data = b"".join(batch)
        if len(data) >= bytes_left:
            yield data[: data.rfind(b"\n", 0, bytes_left) + 1]
            return
        bytes_left -= len(data)
        yield data


def _resampled(open_data: Callable[[], Iterable[bytes]], headers: int, random: Random) -> Batches:
    lines = list(open_data())
    yield lines[:headers]
    del lines[:headers]
    while True:
        yield random.choices(lines, k=BATCH_LINES)


def _rows(pattern: bytes, *columns: Iterable[object]) -> Batches:
    rows = zip(*columns, strict=False)
    while True:
        yield [pattern % row for row in islice(rows, BATCH_LINES)]


def _draws(random: Random, values: Iterable[object], weights: Iterable[float]) -> Iterator[object]:
    population, cumulative = list(values), list(accumulate(weights))
    while True:
        yield from random.choices(population, cum_weights=cumulative, k=BATCH_LINES)


def _few_are_popular(random: Random, values: list[bytes]) -> Iterator[object]:
    return _draws(random, values, (1 / rank for rank in range(1, len(values) + 1)))


def _days(first_year: int, last_year: int) -> list[date]:
    start = date(first_year, 1, 1)
    return [start + timedelta(n) for n in range((date(last_year + 1, 1, 1) - start).days)]


def _summeriness(day: date) -> float:
    """From -1 in late January to 1 in late July."""
    return cos(2 * pi * (day.timetuple().tm_yday - 205) / 365)


def _births(random: Random) -> Batches:
    days = _days(2000, 2019)
    weights = (1 + 0.1 * _summeriness(day) for day in days)
    dates = _draws(random, (str(day).encode() for day in days), weights)
    return _rows(b"%d,%s,%s\n", count(1), dates, _draws(random, (b"F", b"M"), (100, 105)))


def _orders(random: Random) -> Batches:
    customers = _few_are_popular(random, [b"C%04d" % number for number in range(1, 501)])
    amounts = _draws(random, range(5, 1000), (1 / amount for amount in range(5, 1000)))
    statuses = _draws(random, (b"active", b"delivered", b"cancelled"), (6, 3, 1))
    return _rows(b"%d,%s,%d,%s\n", count(1), customers, amounts, statuses)


def _temperatures(random: Random) -> Batches:
    days = [(str(day).encode(), 11 + 12 * _summeriness(day)) for day in _days(1950, 2019)]
    while True:
        yield [
            b"S%03d,%s,%s\n"
            % (
                random.randrange(200),
                day,
                b"%.1f" % random.gauss(usual, 4) if random.random() > 0.01 else b"NA",
            )
            for day, usual in random.choices(days, k=BATCH_LINES)
        ]


def _weblog(random: Random) -> Batches:
    def times() -> Iterator[bytes]:
        for day in map(date.fromordinal, count(date(2020, 1, 1).toordinal())):
            prefix = f"{day:%d/%b/%Y}".encode()
            for second in range(86_400):
                hour, minute = divmod(second // 60, 60)
                yield b"%s:%02d:%02d:%02d" % (prefix, hour, minute, second % 60)

    # These addresses are reserved for documentation.
    visitors = _few_are_popular(random, [b"198.51.100.%d" % host for host in range(1, 255)])
    pages = [b"/", b"/search", b"/cart", *(b"/products/%d" % number for number in range(1, 998))]
    answers = _draws(random, (b"200 5120", b"304 0", b"404 512", b"500 256"), (90, 6, 3, 1))
    line = b'%s - - [%s +0000] "GET %s HTTP/1.1" %s\n'
    return _rows(line, visitors, times(), _few_are_popular(random, pages), answers)


def _dna(random: Random) -> Batches:
    bases = b"ACGT" * 64
    while True:
        yield [random.randbytes(100).translate(bases) + b"\n" for _ in range(BATCH_LINES)]


KINDS = {
    "flights": Kind(
        "real: month,day,carrier,dep_delay,arr_delay,air_time,distance",
        partial(_resampled, open_flights, 1),
        open_flights,
    ),
    "airlines": Kind("real: carrier,name", partial(_resampled, open_airlines, 1), open_airlines),
    "text": Kind("real: the King James Bible", partial(_resampled, open_bible, 0), open_bible),
    "births": Kind("made up: number,date,sex", _births),
    "orders": Kind("made up: number,customer,amount,status", _orders),
    "temperatures": Kind("made up: station,date,degrees Celsius or NA", _temperatures),
    "weblog": Kind("made up: a web server's log, in the Common Log Format", _weblog),
    "dna": Kind("made up: reads of 100 bases", _dna),
}


@cache
def _book() -> bytes:
    return open_bible().getvalue()


def text_for(path: str, size: int) -> bytes:
    """Text from the Bible. Each path starts at its own place, so no file can pass for another."""
    start = crc32(path.encode()) % len(_book())
    return (_book() * (size // len(_book()) + 2))[start : start + size]
