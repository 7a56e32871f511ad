"""The data that ships with minidfs. `data/README.md` says where it comes from."""

import io
import lzma
from pathlib import Path

_DATA_FOLDER = Path(__file__).with_name("data")


def open_flights() -> io.BytesIO:
    """Every flight from New York in 2013, as CSV."""
    return io.BytesIO(lzma.decompress((_DATA_FOLDER / "flights.csv.xz").read_bytes()))


def open_airlines() -> io.BytesIO:
    """The code and name of each carrier, as CSV."""
    return io.BytesIO((_DATA_FOLDER / "airlines.csv").read_bytes())


def open_bible() -> io.BytesIO:
    """The King James Bible, a verse a line."""
    return io.BytesIO(lzma.decompress((_DATA_FOLDER / "kjv.txt.xz").read_bytes()))
