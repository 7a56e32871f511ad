"""The replicas that this metadata cannot account for. They prove it to be old."""

from collections import defaultdict

from dfswire.messages.nodes import ReplicaStored


class UnknownReplicas:
    def __init__(self) -> None:
        self._shelves: dict[tuple[str, int], dict[int, ReplicaStored]] = defaultdict(dict)
        """By node and stamp, and then by chunk. There are few shelves, and none is empty."""

    def __len__(self) -> int:
        return sum(map(len, self._shelves.values()))

    def any_on(self, node: str) -> bool:
        return any(holder == node for holder, _ in self._shelves)

    def add(self, node: str, stored: ReplicaStored) -> None:
        self._shelves[node, stored.replica.stamp][stored.replica.chunk] = stored

    def forget_node(self, node: str) -> None:
        for key in [key for key in self._shelves if key[0] == node]:
            del self._shelves[key]

    def take_one_chunk(self) -> list[tuple[str, ReplicaStored]]:
        """Remove all the replicas of some chunk, whatever their stamps. Each is with its node."""
        (node, _), shelf = next(iter(self._shelves.items()))
        chunk, first = shelf.popitem()
        taken = [(node, first)]
        for (node, stamp), shelf in list(self._shelves.items()):
            if stored := shelf.pop(chunk, None):
                taken.append((node, stored))
            if not shelf:
                del self._shelves[node, stamp]
        return taken
