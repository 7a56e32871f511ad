"""Protocols turn a line into a (key, value) pair and back. The names and formats are mrjob's.

Any class with `read` and `write` will do. The `...ValueProtocol`s leave the key out, and read it
as None.
"""

import ast
import json
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from dfswire.errors import JobError
from mrclient.engine.input.lines import decode_text
from mrclient.jobs.step import Pair


class LineProtocol(Protocol):
    """What any protocol must do."""

    def read(self, line: bytes) -> Pair:
        """Decode a line, which comes without its line break."""

    def write(self, key: Any, value: Any) -> bytes:
        """Encode a pair as a line, without a line break."""


def to_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut pieces of a file into lines, which keep their breaks. An empty piece ends a file."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (line + b"\n" for line in lines)
        if rest and not chunk:
            yield rest
            rest = b""
    if rest:
        yield rest


class _Format(ABC):
    """A way to spell one object with neither a tab nor a line break."""

    @abstractmethod
    def _load(self, data: bytes) -> Any: ...

    @abstractmethod
    def _dump(self, item: Any) -> bytes: ...


class _JSON(_Format):
    """Objects as JSON."""

    def _load(self, data: bytes) -> Any:
        return json.loads(data.decode())

    def _dump(self, item: Any) -> bytes:
        return json.dumps(item).encode()


class _Pickle(_Format):
    """Objects as pickles, with their tabs and line breaks escaped."""

    def _load(self, data: bytes) -> Any:
        return pickle.loads(data.decode("unicode_escape").encode("latin-1"))

    def _dump(self, item: Any) -> bytes:
        return pickle.dumps(item).decode("latin-1").encode("unicode_escape")


class _Repr(_Format):
    """Objects as Python literals."""

    def _load(self, data: bytes) -> Any:
        return ast.literal_eval(data.decode())

    def _dump(self, item: Any) -> bytes:
        return repr(item).encode()


class KeyAndValue(_Format):
    """A line that holds a key, a tab and a value."""

    def read(self, line: bytes) -> Pair:
        key, tab, value = line.partition(b"\t")
        if not tab:
            raise ValueError(f"{type(self).__name__} needs a tab between the key and the value")
        return self._load(key), self._load(value)

    def write(self, key: Any, value: Any) -> bytes:
        return self._dump(key) + b"\t" + self._dump(value)


class _ValueOnly(_Format):
    """A line that holds only a value."""

    def read(self, line: bytes) -> Pair:
        return None, self._load(line)

    def write(self, key: Any, value: Any) -> bytes:
        return self._dump(value)


class JSONProtocol(_JSON, KeyAndValue):
    """The default between steps and for output. Tuples come back as lists."""


class JSONValueProtocol(_JSON, _ValueOnly):
    """JSON Lines."""


class PickleProtocol(_Pickle, KeyAndValue):
    """For objects that JSON cannot carry. Equal keys may pickle differently: keep keys simple."""


class PickleValueProtocol(_Pickle, _ValueOnly):
    """One escaped pickle a line."""


class ReprProtocol(_Repr, KeyAndValue):
    """Python literals, so tuples, sets and bytes keep their types."""


class ReprValueProtocol(_Repr, _ValueOnly):
    """One Python literal a line."""


class BytesProtocol:
    """The bytes before and after the first tab. With no tab, the value is None."""

    def read(self, line: bytes) -> Pair:
        key, tab, value = line.partition(b"\t")
        return key, value if tab else None

    def write(self, key: bytes | None, value: bytes | None) -> bytes:
        if key is not None and value is not None:
            return b"\t".join((key, value))
        return b"".join(part for part in (key, value) if part is not None)


class BytesValueProtocol:
    """The line as it is."""

    def read(self, line: bytes) -> Pair:
        return None, line

    def write(self, key: Any, value: bytes) -> bytes:
        return value


class TextProtocol:
    """The text before and after the first tab. With no tab, the value is None."""

    def read(self, line: bytes) -> Pair:
        key, tab, value = decode_text(line).partition("\t")
        return key, value if tab else None

    def write(self, key: str | None, value: str | None) -> bytes:
        return b"\t".join([_encoded(part) for part in (key, value) if part is not None])


class TextValueProtocol:
    """The default for input: the line as text, read as UTF-8 or else as Latin-1."""

    def read(self, line: bytes) -> Pair:
        return None, decode_text(line)

    def write(self, key: Any, value: str) -> bytes:
        return _encoded(value)


def _encoded(text: object) -> bytes:
    if not isinstance(text, str):
        raise JobError(
            f"the Raw and Text protocols write only str, not {type(text).__name__}: "
            "yield str(...), or use a JSON protocol"
        )
    return text.encode()


RawProtocol = TextProtocol
RawValueProtocol = TextValueProtocol
StandardJSONProtocol = JSONProtocol
StandardJSONValueProtocol = JSONValueProtocol
