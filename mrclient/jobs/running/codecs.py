"""Between a job's pairs and the shuffle's records, a batch at a time.

`Codec` works with any protocol. Its subclasses give the same results for ours, faster.

All encode a pair the moment it is yielded, since the job may change the object afterwards, and
so that a pair that cannot be encoded is blamed on the line or key that gave rise to it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any

from mrclient.engine.attempt import Attempt
from mrclient.engine.lines import LineBlock
from mrclient.engine.shuffle.records import BATCH_BYTES, RECORD_OVERHEAD_BYTES, Batch
from mrclient.jobs.protocol import (
    BytesProtocol,
    JSONProtocol,
    KeyAndValue,
    LineProtocol,
    TextProtocol,
    TextValueProtocol,
)
from mrclient.jobs.running.json_text import SHORTCUTS, dumps, load_all
from mrclient.jobs.step import Pair

Group = tuple[bytes, Any, Iterator[Any]]
"""A key as it is encoded, the key itself, and its values."""

_Loader = Callable[[Iterable[bytes]], Iterable[Any]]

_first, _second = itemgetter(0), itemgetter(1)


class Codec:
    """A record is a line cut just before its first tab. The value keeps the tab, if any."""

    separator = b""

    def __init__(self, protocol: LineProtocol) -> None:
        self._protocol = protocol

    def read_lines(self, block: LineBlock, attempt: Attempt) -> Iterator[Pair]:
        if type(self._protocol) is TextValueProtocol:
            return zip(repeat(None), attempt.follow(block, block.text_lines()))
        read = self._protocol.read
        return (read(line) for line in attempt.follow(block, block.lines()))

    def split_lines(self, block: LineBlock) -> Batch:
        parts = map(bytes.partition, block.lines(), repeat(b"\t"))
        return [(key, tab + value) for key, tab, value in parts]

    def join_lines(self, batch: Batch) -> bytes:
        return b"\n".join(map(self.separator.join, batch)) + b"\n"

    def encode(self, pairs: Iterable[Pair]) -> Iterator[Batch]:
        write = self._protocol.write
        batch: Batch = []
        room = BATCH_BYTES
        for key, value in pairs:
            line = write(key, value)
            if not isinstance(line, bytes):
                protocol, kind = type(self._protocol).__name__, type(line).__name__
                raise TypeError(f"{protocol}.write() must give bytes, not {kind}")
            encoded_key, tab, encoded_value = line.partition(b"\t")
            batch.append((encoded_key, tab + encoded_value))
            room -= len(line) + RECORD_OVERHEAD_BYTES
            if room <= 0:
                yield batch
                batch, room = [], BATCH_BYTES
        if batch:
            yield batch

    def groups(self, batches: Iterable[Batch]) -> Iterator[Group]:
        """Group sorted records. Only the protocol knows what the key is, so decode them first."""
        read = self._protocol.read
        # Unpickled objects may have no `__eq__`, so their bytes must be able to vouch for them.
        bytes_suffice = isinstance(self._protocol, KeyAndValue)

        def numbered() -> Iterator[tuple[int, Any, bytes, Any]]:
            number, last_encoded, last_key = 0, None, object()
            for encoded_key, encoded_value in chain.from_iterable(batches):
                key, value = read(encoded_key + encoded_value)
                if not ((bytes_suffice and encoded_key == last_encoded) or key == last_key):
                    # Decoded anew, since the reducer may change the key that it is given.
                    number, last_key = number + 1, read(encoded_key + encoded_value)[0]
                last_encoded = encoded_key
                yield number, value, encoded_key, key

        for _, group in groupby(numbered(), _first):
            _, value, encoded_key, key = next(group)
            yield encoded_key, key, chain([value], map(_second, group))  # noqa: B031


class JSONCodec(Codec):
    """A record is the JSON of a key and the JSON of a value. It reads only what it wrote."""

    separator = b"\t"

    def read_lines(self, block: LineBlock, attempt: Attempt) -> Iterator[Pair]:
        items = load_all(block.data.replace(b"\t", b",").splitlines())
        return zip(attempt.follow(block, items[::2]), items[1::2], strict=True)

    def split_lines(self, block: LineBlock) -> Batch:
        texts = block.data.replace(b"\t", b"\n").splitlines()
        return list(zip(texts[::2], texts[1::2], strict=True))

    def encode(self, pairs: Iterable[Pair]) -> Iterator[Batch]:
        encoder_for = SHORTCUTS.get
        batch: Batch = []
        room = BATCH_BYTES
        for key, value in pairs:
            encoded_key = encoder_for(type(key), dumps)(key).encode()
            encoded_value = encoder_for(type(value), dumps)(value).encode()
            batch.append((encoded_key, encoded_value))
            room -= len(encoded_key) + len(encoded_value) + RECORD_OVERHEAD_BYTES
            if room <= 0:
                yield batch
                batch, room = [], BATCH_BYTES
        if batch:
            yield batch

    def groups(self, batches: Iterable[Batch]) -> Iterator[Group]:
        """By the keys' text, so that 1, 1.0 and true stay apart."""
        return _groups_by_bytes(batches, load_all, load_all)


class BytesCodec(Codec):
    def groups(self, batches: Iterable[Batch]) -> Iterator[Group]:
        return _groups_by_bytes(
            batches, list, lambda values: [v[1:] if v else None for v in values]
        )


class TextCodec(Codec):
    """What it groups is what it wrote, and so is UTF-8."""

    def encode(self, pairs: Iterable[Pair]) -> Iterator[Batch]:
        write = self._protocol.write
        batch: Batch = []
        room = BATCH_BYTES
        for key, value in pairs:
            is_plain = type(key) is str and "\t" not in key
            if is_plain and value is None:
                encoded_key, encoded_value = key.encode(), b""
            elif is_plain and type(value) is str:
                encoded_key, encoded_value = key.encode(), f"\t{value}".encode()
            else:
                encoded_key, tab, rest = write(key, value).partition(b"\t")
                encoded_value = tab + rest
            batch.append((encoded_key, encoded_value))
            room -= len(encoded_key) + len(encoded_value) + RECORD_OVERHEAD_BYTES
            if room <= 0:
                yield batch
                batch, room = [], BATCH_BYTES
        if batch:
            yield batch

    def groups(self, batches: Iterable[Batch]) -> Iterator[Group]:
        return _groups_by_bytes(
            batches,
            lambda keys: map(bytes.decode, keys),
            lambda values: [v[1:].decode() if v else None for v in values],
        )


def _groups_by_bytes(
    batches: Iterable[Batch], load_keys: _Loader, load_values: _Loader
) -> Iterator[Group]:
    """Where equal keys have equal bytes, each key is decoded once, and values a batch at a time."""
    upcoming_keys: deque[Any] = deque()

    def decoded_batches() -> Iterator[Iterable[tuple[bytes, Any]]]:
        last_key = None
        for batch in batches:
            keys = list(map(_first, batch))
            upcoming_keys.extend(load_keys([key for key, _ in groupby(keys) if key != last_key]))
            last_key = keys[-1]
            yield zip(keys, load_values(map(_second, batch)), strict=True)

    for encoded_key, group in groupby(chain.from_iterable(decoded_batches()), _first):
        yield encoded_key, upcoming_keys.popleft(), map(_second, group)


_CODECS: dict[type, type[Codec]] = {
    JSONProtocol: JSONCodec,
    TextProtocol: TextCodec,
    BytesProtocol: BytesCodec,
}


def codec_for(protocol: LineProtocol) -> Codec:
    """The best codec for data that the job itself writes. A subclass may write anything."""
    return _CODECS.get(type(protocol), Codec)(protocol)
