"""Which nodes hold each chunk. This lives in memory only; the nodes' disks are the truth."""

from collections import Counter
from functools import cache, lru_cache


@lru_cache(maxsize=4096)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """A million chunks have few distinct sets of holders, so they share the tuples."""
    return names


class Locations:
    """Holds only replicas that carry their chunk's current stamp."""

    def __init__(self) -> None:
        self._holders: dict[int, tuple[str, ...]] = {}
        self._damaged: set[tuple[int, str]] = set()
        self._replicas_by_node: Counter[str] = Counter()

    def holders(self, chunk: int) -> tuple[str, ...]:
        return self._holders.get(chunk, ())

    def is_damaged(self, chunk: int, node: str) -> bool:
        return (chunk, node) in self._damaged

    def count_damaged(self) -> int:
        return len(self._damaged)

    def chunks_on(self, node: str) -> list[int]:
        if not self._replicas_by_node[node]:
            return []
        return [chunk for chunk, holders in self._holders.items() if node in holders]

    def add(self, chunk: int, node: str, damaged: bool = False) -> bool:
        """Returns whether that was news."""
        holders = self.holders(chunk)
        if node in holders and damaged == self.is_damaged(chunk, node):
            return False
        if node not in holders:
            self._holders[chunk] = _shared((*holders, node))
            self._replicas_by_node[node] += 1
        if damaged:
            self._damaged.add((chunk, node))
        else:
            self._damaged.discard((chunk, node))
        return True

    def remove_node(self, node: str) -> list[int]:
        """Returns the chunks that it held. Each distinct set of holders is worked out once."""
        without_it = cache(lambda names: _shared(tuple(name for name in names if name != node)))
        chunks = self.chunks_on(node)
        for chunk in chunks:
            if rest := without_it(self._holders[chunk]):
                self._holders[chunk] = rest
            else:
                del self._holders[chunk]
        self._damaged = {(chunk, name) for chunk, name in self._damaged if name != node}
        del self._replicas_by_node[node]
        return chunks

    def remove(self, chunk: int, node: str) -> None:
        if node not in self.holders(chunk):
            return
        if rest := tuple(name for name in self.holders(chunk) if name != node):
            self._holders[chunk] = _shared(rest)
        else:
            del self._holders[chunk]
        self._damaged.discard((chunk, node))
        self._replicas_by_node[node] -= 1
