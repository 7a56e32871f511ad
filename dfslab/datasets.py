"""The data that ships with minidfs. `data/README.md` says where it comes from."""

import csv
import lzma
from pathlib import Path

_DATA_FOLDER = Path(__file__).with_name("data")


def open_flights() -> lzma.LZMAFile:
    """Every flight from New York in 2013, as CSV."""
    return lzma.LZMAFile(_DATA_FOLDER / "flights.csv.xz")


def open_bible() -> lzma.LZMAFile:
    """The King James Bible, a verse a line."""
    return lzma.LZMAFile(_DATA_FOLDER / "kjv.txt.xz")


def airline_names() -> dict[str, str]:
    with open(_DATA_FOLDER / "airlines.csv", encoding="utf-8", newline="") as file:
        return {row["carrier"]: row["name"] for row in csv.DictReader(file)}
