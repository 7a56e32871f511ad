"""Which nodes hold each chunk. This lives in memory only; the nodes' disks are the truth."""

from collections.abc import Callable, Iterable
from functools import lru_cache

Names = tuple[str, ...]


class Locations:
    """Holds only replicas that carry their chunk's current stamp."""

    def __init__(self) -> None:
        self._holders: dict[int, Names] = {}
        self._damaged: dict[int, Names] = {}
        self._nodes: set[str] = set()
        """Those that may hold something. For any other, a walk over all chunks is spared."""

    def holders(self, chunk: int) -> Names:
        return self._holders.get(chunk, ())

    def damaged(self, chunk: int) -> Names:
        """The holders whose replica is damaged."""
        return self._damaged.get(chunk, ())

    def has_sound(self, chunk: int, node: str) -> bool:
        return node in self.holders(chunk) and node not in self.damaged(chunk)

    def count_damaged(self) -> int:
        return sum(map(len, self._damaged.values()))

    def chunks_on(self, node: str) -> list[int]:
        if node not in self._nodes:
            return []
        return [chunk for chunk, holders in self._holders.items() if node in holders]

    def add_sound(self, chunks: list[int], node: str) -> None:
        self._nodes.add(node)
        _enter(self._holders, chunks, node)
        if self._damaged:
            _strike(self._damaged, self._damaged.keys() & chunks, node)

    def add_damaged(self, chunk: int, node: str) -> None:
        self._nodes.add(node)
        _enter(self._holders, [chunk], node)
        _enter(self._damaged, [chunk], node)

    def remove(self, chunk: int, node: str) -> None:
        _strike(self._holders, [chunk], node)
        _strike(self._damaged, [chunk], node)

    def remove_node(self, node: str) -> list[int]:
        """Returns the chunks that it held."""
        chunks = self.chunks_on(node)
        _strike(self._holders, chunks, node)
        _strike(self._damaged, self._damaged.keys() & chunks, node)
        self._nodes.discard(node)
        return chunks


def _edit(table: dict[int, Names], chunks: Iterable[int], change: Callable[[Names], Names]) -> None:
    """A million chunks have few distinct sets of holders, so each is changed once, and shared."""
    changed: dict[Names, Names] = {}
    for chunk in chunks:
        names = table.get(chunk, ())
        if (new := changed.get(names)) is None:
            new = changed[names] = _shared(change(names))
        if new:
            table[chunk] = new
        elif names:
            del table[chunk]


def _enter(table: dict[int, Names], chunks: Iterable[int], node: str) -> None:
    _edit(table, chunks, lambda names: names if node in names else (*names, node))


def _strike(table: dict[int, Names], chunks: Iterable[int], node: str) -> None:
    _edit(table, chunks, lambda names: tuple(name for name in names if name != node))


@lru_cache(maxsize=4096)
def _shared(names: Names) -> Names:
    return names
