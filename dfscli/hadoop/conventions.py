"""Hadoop's conventions: how it reads options, and how it writes sizes, times and addresses.

An option is a whole word after a single dash, before the operands.
"""

import time
from collections.abc import Collection
from urllib.parse import urlsplit

from dfswire.cluster.home import NAMENODE
from dfswire.text import GIB, KIB, MIB, TIB
from mrclient.files.filesystem import FileSystem

GROUP = "supergroup"
"""We have no groups, but scripts count on the column."""

_UNITS = ((TIB, "T"), (GIB, "G"), (MIB, "M"), (KIB, "K"))


class UsageError(Exception):
    """Its arguments are the lines to print. Hadoop exits with 255 for these."""


def split_flags(arguments: list[str], known: Collection[str]) -> tuple[set[str], list[str]]:
    """The leading flags, and the operands. A lone `-` is an operand, and `--` ends the flags."""
    flags, rest = set(), list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (flag := rest.pop(0)) == "--":
            break
        if flag not in known:
            raise UsageError(f"Illegal option {flag}")
        flags.add(flag)
    return flags, rest


def split_settings(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """The leading `-D name=value` and `-Dname=value`, and the rest."""
    settings, rest = {}, list(arguments)
    while rest and rest[0].startswith("-D"):
        setting = rest.pop(0).removeprefix("-D") or (rest.pop(0) if rest else "")
        name, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"-D takes name=value, not `{setting}'")
        settings[name] = value
    return settings, rest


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
