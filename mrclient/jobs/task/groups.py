"""From decoded records to a reducer's arguments: each key, and an iterator of its values."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from dfswire.errors import JobError


class DecodedBatch(NamedTuple):
    """A batch of sorted records, with its values decoded and each new key decoded once."""

    values: list[Any]
    starts: Sequence[int]
    """Where each new key begins. Values before the first belong to an earlier batch's last key."""
    encoded_keys: list[bytes]
    keys: list[Any]


class Groups(NamedTuple):
    """Some neighbouring groups, each a key and its values, as three columns."""

    encoded_keys: list[bytes]
    keys: list[Any]
    values: Iterable[Iterator[Any]]


def plain_groups_of(batches: Iterator[DecodedBatch]) -> Iterator[Groups]:
    """The reference for `groups_of`: a record at a time, and with every value held in memory."""
    groups: list[tuple[bytes, Any, list[Any]]] = []
    for batch in batches:
        new_keys = zip(batch.encoded_keys, batch.keys, strict=True)
        for index, value in enumerate(batch.values):
            if index in batch.starts:
                groups.append((*next(new_keys), []))
            groups[-1][2].append(value)
    for encoded_key, key, values in groups:
        yield Groups([encoded_key], [key], [iter(values)])


def groups_of(batches: Iterator[DecodedBatch]) -> Iterator[Groups]:
    """The groups that begin in each batch, as slices of it, so that no Python runs for a value.

    Only a batch's last group can go on in later batches, so only it is read as the job asks.
    """
    batch = next(batches, None)
    while batch:
        values, starts, encoded_keys, keys = batch
        all_but_last: Iterable[Iterable[Any]]
        if len(starts) == starts[-1] - starts[0] + 1:  # One value each, which `zip` wraps fastest.
            all_but_last = zip(values[starts[0] : starts[-1]])
        else:
            all_but_last = (values[start:end] for start, end in pairwise(starts))
        later = _LaterValues(batches)
        last = chain(values[starts[-1] :], chain.from_iterable(later))
        yield Groups(encoded_keys, keys, chain(map(iter, all_but_last), [last]))
        batch = later.skip()


class _LaterValues:
    """The values of a batch's last key that lie in later batches. They are read when asked for."""

    def __init__(self, batches: Iterator[DecodedBatch]) -> None:
        self._batches = batches
        self._with_next_key: DecodedBatch | None = None
        self._skipped = 0

    def __iter__(self) -> Iterator[list[Any]]:
        while values := self._read():
            yield values
        if self._skipped:
            raise JobError(
                "the values of a key were read after its call had ended, and some are gone; "
                "to keep them, take list(values)"
            )

    def skip(self) -> DecodedBatch | None:
        """Pass over what the job left unread, and return the batch where the next key begins."""
        self._skipped = sum(map(len, iter(self._read, [])))
        return self._with_next_key

    def _read(self) -> list[Any]:
        if self._with_next_key or not (batch := next(self._batches, None)):
            return []
        if not batch.starts:
            return batch.values
        self._with_next_key = batch
        return batch.values[: batch.starts[0]]
