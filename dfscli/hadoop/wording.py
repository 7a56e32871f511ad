"""Sizes, times and addresses as Hadoop writes them."""

import time
from urllib.parse import urlsplit

from dfswire.cluster.home import NAMENODE
from dfswire.text import GIB, KIB, MIB, TIB
from mrclient.files.filesystem import FileSystem

GROUP = "supergroup"
"""We have no groups, but scripts count on the column."""

_UNITS = ((TIB, "T"), (GIB, "G"), (MIB, "M"), (KIB, "K"))


def short_size(size: int, decimals: int = 1) -> str:
    """Such as `12`, `64 M` or `66.8 M`."""
    for unit, letter in _UNITS:
        if size >= unit:
            return f"{size / unit:.{decimals if size % unit else 0}f} {letter}"
    return str(size)


def exact_and_short_size(size: int) -> str:
    return f"{size} ({short_size(size, decimals=2)}{'B' if size >= KIB else ' B'})"


def date_text(seconds: float) -> str:
    return time.strftime("%a %b %d %H:%M:%S %Z %Y", time.localtime(seconds))


def address(url: str) -> str:
    return urlsplit(url).netloc


def filesystem_url(fs: FileSystem) -> str:
    return f"hdfs://{address(fs.caller.locate(NAMENODE).url)}"
