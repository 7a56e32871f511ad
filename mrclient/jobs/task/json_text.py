"""JSON with the standard library's meaning, which is mrjob's, in less of its time.

Keys and output must be spelled as `json.dumps` spells them. Values in the shuffle need only come
back as `json.loads` would give them, so msgspec writes those wherever the two agree. They do not
agree on NaN, lone surrogates, sets, bytes, subclasses, or keys of a dict that are not `str`.
"""

import json
import json.encoder
from collections.abc import Iterable
from json.encoder import encode_basestring_ascii
from math import isfinite
from typing import Any

import msgspec

# `json.dumps` builds this encoder anew for each call, which takes longer than using it.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, encode_basestring_ascii, None, ": ", ", ", False, False, True
)
_quick_encoder, _quick_decoder = msgspec.json.Encoder(), msgspec.json.Decoder()

dump_lines = _quick_encoder.encode_lines
"""A line for each item. Only for integers, finite floats, ASCII text and what `frozen` gives."""


def dumps(item: object) -> str:
    return "".join(_encode(item, 0))


def frozen(value: object) -> msgspec.Raw:
    """The value's JSON as it is now, whatever the job does to the object afterwards."""
    items = value if type(value) is tuple or type(value) is list else (value,)
    try:
        if _are_plain(items):
            return msgspec.Raw(_quick_encoder.encode(value))
    except UnicodeEncodeError:
        pass
    return msgspec.Raw(dumps(value).encode())


def _are_plain(items: Iterable[Any]) -> bool:
    for item in items:
        kind = type(item)
        if kind is str or kind is int or (kind is float and isfinite(item)):
            continue
        if kind is list or kind is tuple:
            is_plain = _are_plain(item)
        elif kind is dict:
            is_plain = {str}.issuperset(map(type, item)) and _are_plain(item.values())
        else:
            is_plain = item is None or kind is bool
        if not is_plain:
            return False
    return True


def load_lines(lines: bytes | bytearray) -> list[Any]:
    """An item for each line. Only for lines that this module wrote."""
    try:
        return _quick_decoder.decode_lines(lines)
    except msgspec.DecodeError:
        return list(map(json.loads, lines.splitlines()))


def load_all(texts: Iterable[bytes]) -> list[Any]:
    return load_lines(b"\n".join(texts))
