"""Codecs turn a job's pairs into the shuffle's records and back, a batch at a time.

`Codec` works with any protocol, and is the reference for its subclasses, which give the same
results for our own protocols faster.

All encode a pair the moment it is yielded, since the job may change the object afterwards, and so
that a pair that cannot be encoded is blamed on the line or key that gave rise to it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, compress, repeat
from json.encoder import encode_basestring_ascii
from operator import ne
from typing import Any

from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.input.lines import LineBlock
from mrclient.engine.shuffle.lines_by_key import count_values, in_small_batches
from mrclient.engine.shuffle.records import BATCH_BYTES, RECORD_OVERHEAD_BYTES, Batch
from mrclient.jobs import protocol as protocols
from mrclient.jobs.protocol import KeyAndValue, LineProtocol, TextValueProtocol
from mrclient.jobs.step import Pair
from mrclient.jobs.task.groups import DecodedBatch, Groups, groups_of
from mrclient.jobs.task.json_text import dumps, load_all, load_lines

_SHORTCUTS: dict[type, Callable[[Any], str]] = {str: encode_basestring_ascii, int: repr}
"""For the commonest exact types, functions that give the same text as `dumps` sooner."""


class Codec:
    """The codec for any protocol. A record is a line, cut just before its first tab."""

    def __init__(self, protocol: LineProtocol) -> None:
        self._protocol = protocol

    def read_lines(self, block: LineBlock, attempt: TaskAttempt) -> Iterator[Pair]:
        if type(self._protocol) is TextValueProtocol:
            return zip(repeat(None), attempt.follow(block, block.text_lines()))
        read = self._protocol.read
        return (read(line) for line in attempt.follow(block, block.lines()))

    def read_each(self, lines: list[bytes], attempt: TaskAttempt) -> Iterator[Pair]:
        """For lines that a filter wrote, which have no place in the input to be blamed by."""
        read = self._protocol.read
        return (read(line) for line in attempt.follow(lines, lines))

    def split_lines(self, lines: list[bytes]) -> Batch:
        cut = list(map(bytes.partition, lines, repeat(b"\t")))
        return Batch([key for key, _, _ in cut], [tab + rest for _, tab, rest in cut])

    def write_lines(self, pairs: Iterable[Pair]) -> Iterator[bytes]:
        """One for each pair, without its line break."""
        write = self._protocol.write
        for key, value in pairs:
            line = write(key, value)
            if not isinstance(line, bytes):
                protocol, kind = type(self._protocol).__name__, type(line).__name__
                raise TypeError(f"{protocol}.write() must give bytes, not {kind}")
            yield line

    def encode(self, pairs: Iterable[Pair]) -> Iterator[Batch]:
        return map(self.split_lines, in_batches(self.write_lines(pairs)))

    def groups(self, batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[Groups]:
        return groups_of(self._decode(filter(None, batches), attempt))

    def _decode(self, batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[DecodedBatch]:
        """Only the protocol knows what the key is, so each record is read whole."""
        read = self._protocol.read
        # Unpickled objects may have no `__eq__`, so their bytes must be able to vouch for them.
        bytes_suffice = isinstance(self._protocol, KeyAndValue)
        last_encoded, last_key = None, object()
        for batch in batches:
            interrupted = attempt.working_on
            values, starts, keys = [], [], []
            for index, encoded_key in enumerate(attempt.follow(batch.keys, batch.keys)):
                key, value = read(encoded_key + batch.values[index])
                if not ((bytes_suffice and encoded_key == last_encoded) or key == last_key):
                    starts.append(index)
                    keys.append(last_key := key)
                values.append(value)
                last_encoded = encoded_key
            if starts:  # Decoded anew, since the reducer may change the key that it is given.
                last_key, _ = read(b"".join(batch[starts[-1]]))
            attempt.working_on = interrupted
            yield DecodedBatch(values, starts, [batch.keys[start] for start in starts], keys)


class JSONCodec(Codec):
    """The codec for `JSONProtocol`, whose records hold no tab. It reads only what it wrote.

    A record that comes from `gathering` may hold several values, a line for each.
    """

    def read_lines(self, block: LineBlock, attempt: TaskAttempt) -> Iterator[Pair]:
        items = load_lines(block.data.replace(b"\t", b"\n"))
        return zip(attempt.follow(block, items[::2]), items[1::2], strict=True)

    def split_lines(self, lines: list[bytes]) -> Batch:
        texts = b"\t".join(lines).split(b"\t")
        return Batch(texts[::2], texts[1::2])

    def write_lines(self, pairs: Iterable[Pair]) -> Iterator[bytes]:
        encoder_for = _SHORTCUTS.get
        for key, value in pairs:
            key_text = encoder_for(type(key), dumps)(key)
            value_text = encoder_for(type(value), dumps)(value)
            yield f"{key_text}\t{value_text}".encode()

    def _decode(self, batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[DecodedBatch]:
        """By the keys' text, so that 1, 1.0 and true stay apart."""
        for batch, starts, keys in _with_new_keys(in_small_batches(batches)):
            values_before = [0, *accumulate(count_values(batch, attempt))]
            starts = [values_before[start] for start in starts]
            yield DecodedBatch(load_all(batch.values), starts, keys, load_all(keys))


class BytesCodec(Codec):
    """The codec for `BytesProtocol`, whose keys need no decoding."""

    def _decode(self, batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[DecodedBatch]:
        for batch, starts, keys in _with_new_keys(batches):
            values = [value[1:] if value else None for value in batch.values]
            yield DecodedBatch(values, starts, keys, keys)


class TextCodec(Codec):
    """The codec for `TextProtocol`. What it groups is what it wrote, and so is UTF-8."""

    def write_lines(self, pairs: Iterable[Pair]) -> Iterator[bytes]:
        for key, value in pairs:
            if type(key) is str and type(value) is str:
                yield f"{key}\t{value}".encode()
            elif type(key) is str and value is None:
                yield key.encode()
            else:
                yield self._protocol.write(key, value)

    def encode(self, pairs: Iterable[Pair]) -> Iterator[Batch]:
        """Text may hold tabs, so lines are slow to split, and it pays not to join them first."""
        keys, values, room = [], [], BATCH_BYTES
        for key, value in pairs:
            if type(key) is str and type(value) is str and "\t" not in key:
                key, value = key.encode(), f"\t{value}".encode()
            elif type(key) is str and value is None and "\t" not in key:
                key, value = key.encode(), b""
            else:
                key, tab, value = self._protocol.write(key, value).partition(b"\t")
                value = tab + value
            keys.append(key)
            values.append(value)
            room -= len(key) + len(value) + RECORD_OVERHEAD_BYTES
            if room <= 0:
                yield Batch(keys, values)
                keys, values, room = [], [], BATCH_BYTES
        if keys:
            yield Batch(keys, values)

    def _decode(self, batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[DecodedBatch]:
        for batch, starts, keys in _with_new_keys(batches):
            values = [value[1:].decode() if value else None for value in batch.values]
            yield DecodedBatch(values, starts, keys, list(map(bytes.decode, keys)))


_CODECS: dict[type, type[Codec]] = {
    protocols.JSONProtocol: JSONCodec,
    protocols.TextProtocol: TextCodec,
    protocols.BytesProtocol: BytesCodec,
}


def codec_for(protocol: LineProtocol) -> Codec:
    """The best codec for data that the job itself writes. A subclass may write anything."""
    return _CODECS.get(type(protocol), Codec)(protocol)


def _with_new_keys(batches: Iterable[Batch]) -> Iterator[tuple[Batch, Sequence[int], list[bytes]]]:
    """Each batch, the places in it where the key's bytes change, and the keys there."""
    last_key = None
    for batch in batches:
        keys, is_new = batch.keys, list(map(ne, batch.keys, [last_key, *batch.keys]))
        starts: Sequence[int] = range(len(keys))
        if not all(is_new):
            keys, starts = list(compress(keys, is_new)), list(compress(starts, is_new))
        last_key = batch.keys[-1]
        yield batch, starts, keys


def in_batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, room = [], BATCH_BYTES
    for line in lines:
        batch.append(line)
        room -= len(line) + RECORD_OVERHEAD_BYTES
        if room <= 0:
            yield batch
            batch, room = [], BATCH_BYTES
    if batch:
        yield batch
