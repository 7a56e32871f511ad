"""A stripe that is being read: its cells are gathered until some k of them prove to be right."""

from dataclasses import dataclass, field
from itertools import combinations

from dfswire.coding import Coding
from dfswire.messages.chunks import FragmentHolder
from dfswire.replicas.checksums import SEGMENT_BYTES, sound_bytes
from dfswire.replicas.codec import Cell, decode, stripe_size

Parts = dict[int, Cell]
"""A stripe's bytes, in parts, by where each starts in the chunk."""


@dataclass
class Stripe:
    """The only test of a cell is whether what it decodes to has the checksums that were written."""

    coding: Coding
    start: int
    """Within the chunk. Each of its cells starts at a kth of this in its fragment."""
    size: int
    is_done: bool = False
    _cells: list[tuple[FragmentHolder, memoryview]] = field(default_factory=list)
    suspects: list[FragmentHolder] = field(default_factory=list)
    """Those that may have sent a wrong cell."""

    @property
    def cell_start(self) -> int:
        return self.start // self.coding.k

    @property
    def cell_end(self) -> int:
        return self.cell_start + self.coding.fragment_size(self.size)

    def add(self, holder: FragmentHolder, cell: memoryview, checksums: bytes) -> Parts:
        """Returns the stripe's bytes, if this cell and any k - 1 earlier ones give them."""
        earlier, self._cells = self._cells, [*self._cells, (holder, cell)]
        for others in combinations(earlier, self.coding.k - 1):
            chosen = dict([*others, (holder, cell)])
            cells = {source.fragment.index: each for source, each in chosen.items()}
            if len(cells) == self.coding.k:
                parts = self._parts_of(decode(self.coding, cells))
                if all(sound_bytes(part, at, checksums) == len(part) for at, part in parts.items()):
                    self.suspects = [source for source in self.suspects if source not in chosen]
                    self.is_done, self._cells = True, []
                    return parts
                self.suspects = [source for source, _ in self._cells]
        return {}

    def _parts_of(self, cells: list[Cell]) -> Parts:
        """The cells of a full stripe are whole segments, so they are checked where they lie."""
        if self.size < stripe_size(self.coding):
            return {self.start: b"".join(cells)[: self.size]}
        return {self.start + index * SEGMENT_BYTES: cell for index, cell in enumerate(cells)}
