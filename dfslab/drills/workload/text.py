"""What a drill's files hold: real text, so that a job can run on any of them."""

from functools import cache
from zlib import crc32

from dfslab.datasets import open_bible


@cache
def _book() -> bytes:
    return open_bible().getvalue()


def text_for(path: str, size: int) -> bytes:
    """Each path starts at a place of its own, so that no file can pass for another."""
    start = crc32(path.encode()) % len(_book())
    return (_book() * (size // len(_book()) + 2))[start : start + size]
