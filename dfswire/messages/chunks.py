"""Chunks and their replicas, and what is said directly to the chunkserver that holds one."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import Literal

from dfswire.coding import CODINGS, Coding
from dfswire.messages import Count, Message, Name, Request
from dfswire.topology import Peer

COUNTER_BITS = 32
"""A chunk's id is the NameNode's epoch followed by a counter of this many bits."""


def chunk_name(chunk: int) -> str:
    epoch, counter = divmod(chunk, 2**COUNTER_BITS)
    return f"{epoch:08x}-{counter}"


def chunk_id(name: str) -> int:
    """The inverse of `chunk_name`."""
    epoch, _, counter = name.partition("-")
    return int(epoch, 16) << COUNTER_BITS | int(counter)


class Fragment(Message, frozen=True, array_like=True, gc=False):
    """Which part of a coded chunk a file holds. It says all that decoding needs to know.

    So the metadata need not, and a backup from before the chunk was coded can still read it.
    """

    policy: str
    index: Count
    """From 0. The first k are data, and the rest parity."""
    chunk_size: Count

    def __post_init__(self) -> None:
        if self.policy not in CODINGS or self.index >= self.coding.nodes:
            raise ValueError(f"{self.policy} has no fragment {self.index}")

    @property
    def coding(self) -> Coding:
        return CODINGS[self.policy]

    @property
    def size(self) -> int:
        return self.coding.fragment_size(self.chunk_size)

    @property
    def label(self) -> str:
        """Its index, after D for data or P for parity."""
        return f"{'D' if self.index < self.coding.k else 'P'}{self.index}"


class ReplicaId(Message, frozen=True, array_like=True, gc=False):
    """The name of a replica: its chunk's id, and the generation that it belongs to.

    To a chunkserver a fragment is one more replica, with a longer name. It is stored, reported,
    read, checked and deleted in the same way, and under the same permit.
    """

    chunk: Count
    stamp: Count
    """The generation stamp: 1, plus 1 for each pipeline that broke while the chunk was written."""
    fragment: Fragment | None = None

    def __str__(self) -> str:
        whole, part = f"{chunk_name(self.chunk)}.g{self.stamp}", self.fragment
        return f"{whole}.{part.policy}.f{part.index}.{part.chunk_size}" if part else whole

    @property
    def whole(self) -> "ReplicaId":
        return ReplicaId(self.chunk, self.stamp)

    @property
    def policy(self) -> str:
        """Empty for a whole replica."""
        return self.fragment.policy if self.fragment else ""

    @property
    def index(self) -> int | None:
        return self.fragment.index if self.fragment else None

    def part(self, fragment: Fragment | None) -> "ReplicaId":
        """The name of that fragment of this chunk, for `layout.data_file` or `CheckReplica`."""
        return ReplicaId(self.chunk, self.stamp, fragment)


HolderState = Literal["good", "stale", "damaged", "dead"]


class Holder(Message, frozen=True):
    """A node that has a replica, and how far it can be relied on."""

    node: Peer
    state: HolderState


class FragmentHolder(Holder, frozen=True):
    """A node that has a fragment. `chunk.replica.part(holder.fragment)` names its file."""

    fragment: Fragment


def are_enough(fragments: Iterable[Fragment]) -> bool:
    """Whether these give their chunk back: k different ones, of one policy."""
    different = Counter(fragment.coding for fragment in set(fragments))
    return any(count >= coding.k for coding, count in different.items())


class LocatedChunk(Message, frozen=True, omit_defaults=True):
    """A chunk of a file, and the nodes that hold it. HDFS calls it a `LocatedBlock`."""

    replica: ReplicaId
    offset: Count
    """Where the chunk starts in its file."""
    size: Count
    digest: bytes
    """Of the chunk's segment checksums. It ties every replica to what the writer sent.

    It is empty for a chunk in /lost+found, whose record was lost.
    """
    holders: tuple[Holder, ...]
    """Of whole replicas. The most promising first: by state, then by distance from the reader."""
    permit: str = ""
    """What a user shows a holder to read it. See `dfswire/replicas/permits.py`."""
    coding: str = ""
    """The policy that it is to be stored under. Empty if replicated, as it is when under 1 MiB."""
    fragments: tuple[FragmentHolder, ...] = ()
    """By policy, index and state. An index may be absent, or come twice after a repair.

    During a conversion, either way, a chunk has both these and `holders`, and they may be of
    another policy than `coding`.
    """

    def is_readable(self, without: Container[str] = ()) -> bool:
        """Whether its sound replicas or fragments give it back, if these nodes are lost too."""

        def serves(holder: Holder) -> bool:
            return holder.state in ("good", "stale") and holder.node.name not in without

        parts = (holder.fragment for holder in self.fragments if serves(holder))
        return any(map(serves, self.holders)) or are_enough(parts)

    def lacking_fragments(self) -> list[int]:
        """The indexes of `coding` with no sound holder. With no replica either, it is degraded."""
        sound = (h.fragment for h in self.fragments if h.state in ("good", "stale"))
        present = {fragment.index for fragment in sound if fragment.policy == self.coding}
        wanted = CODINGS[self.coding].nodes if self.coding else 0
        return [index for index in range(wanted) if index not in present]


class ChunkHeader(Message, frozen=True):
    """One chunk of a write: its name, its size, and the checksum of each segment."""

    replica: ReplicaId
    size: Count
    checksums: bytes
    permit: str = ""


class WriteHeader(Message, frozen=True):
    """What goes down the pipeline ahead of the bytes of a chunk, or of several small ones."""

    chunks: tuple[ChunkHeader, ...]
    sender: Name
    downstream: tuple[Peer, ...]

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)


class Receipt(Message, frozen=True):
    """A chunkserver's word that all of a write's replicas are on its disk."""

    node: Name
    boot: Count
    """Tells one run of the chunkserver from the next, which may have a different disk."""


class WriteOutcome(Message, frozen=True):
    """What comes back up the pipeline: a receipt from every node, or whom to blame."""

    receipts: tuple[Receipt, ...] = ()
    suspects: tuple[Name, ...] = ()
    fault: str = ""
    signatures: tuple[str, ...] = ()
    """Of the receipts, for each chunk of a user's write."""


class CheckReplica(Request[str], frozen=True):
    """Have the holder read a whole replica. The reply is the damage it found, or empty."""

    replica: ReplicaId
    permit: str = ""
