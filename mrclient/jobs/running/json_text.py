"""JSON exactly as the standard library writes and reads it, without its cost per call."""

import json
import json.encoder
from collections.abc import Callable, Iterable
from json.encoder import encode_basestring_ascii
from typing import Any

# `json.dumps` builds this encoder anew for each call, which takes longer than using it.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, encode_basestring_ascii, None, ": ", ", ", False, False, True
)
_decode = json.JSONDecoder().raw_decode

SHORTCUTS: dict[type, Callable[[Any], str]] = {str: encode_basestring_ascii, int: repr}
"""For the commonest exact types, functions that give the same text as `dumps` sooner."""


def dumps(item: object) -> str:
    return "".join(_encode(item, 0))


def loads(text: str) -> Any:
    return _decode(text)[0]


def load_all(texts: Iterable[bytes]) -> list[Any]:
    """Decode many texts as one array. Only for texts that `dumps` wrote, each valid by itself."""
    items: list[Any] = loads(f"[{b','.join(texts).decode()}]")
    return items
