"""What clients ask the NameNode about files and folders, and how they write them."""

from typing import Annotated, Literal

from msgspec import Meta

from dfswire.coding import MIN_CODED_BYTES
from dfswire.limits import MAX_REPLICATION, PAGE_ITEMS
from dfswire.messages import Count, Message, Mutation, Name, Refusal, Request
from dfswire.messages.chunks import LocatedChunk, Receipt, ReplicaId
from dfswire.topology import Peer

MAX_BATCH_REQUESTS = 512


class FileStatus(Message, frozen=True, omit_defaults=True):
    """What is known of a file or folder, as `dfs ls` shows it."""

    path: str
    id: Count
    """Stays with a file through renames and appends. An overwrite makes a new file."""
    is_folder: bool
    size: Count
    replication: Count
    chunk_size: Count
    modified: float
    """Seconds since 1970."""
    owner: str
    mode: Count
    coding: str = ""
    """The erasure coding that it asks for, such as `rs-4-2`. A folder's goes to its new files."""
    snapshot: Count = 0
    """The number of the snapshot through which it is seen, if any."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_coded(self) -> bool:
        """Whether it asks for a coding, and is a folder or can have chunks large enough for it."""
        return bool(self.coding) and (self.is_folder or self.has_codable_chunks)

    @property
    def has_codable_chunks(self) -> bool:
        return min(self.size, self.chunk_size) >= MIN_CODED_BYTES


class Stat(Request[FileStatus], frozen=True, tag=True):
    """Ask for the status of one file or folder."""

    path: str


class ListFolder(Request[list[FileStatus]], frozen=True):
    """Ask for one page of a folder's entries, those whose names sort after `after`."""

    path: str
    after: str = ""
    backwards: bool = False
    """Go the other way: the names that sort before `after`, the nearest first."""


class MakeFolder(Mutation[None], frozen=True, tag=True):
    """Make a folder."""

    path: str
    owner: str
    parents: bool = False
    """Make missing parents too, and accept a folder that exists."""
    permissions: Count | None = None
    """Its mode, by default 755. That of the parents is always 755."""


class Rename(Mutation[None], frozen=True, tag=True):
    """Move a file or folder, atomically. A file that it replaces goes to the trash."""

    source: str
    target: str
    overwrite: bool = False


class Remove(Mutation[None], frozen=True, tag=True):
    """Move a file or folder to the trash, or delete it for good."""

    path: str
    recursive: bool = False
    skip_trash: bool = False


class SetReplication(Mutation[None], frozen=True, tag=True):
    """Change how many replicas each chunk of a file should have."""

    path: str
    replication: Count


class Touch(Mutation[None], frozen=True):
    """Set the time of last change to now."""

    path: str


class SetAttributes(Mutation[None], frozen=True, tag=True):
    """Change what is not None. An `owner` who is no user is only a label on the administrator's."""

    path: str
    owner: str | None = None
    mode: Count | None = None
    modified: float | None = None


class Amount(Message, frozen=True):
    """What a quota counts."""

    bytes: Count = 0
    """With all the replicas that the files ask for."""
    names: Count = 0
    """Of files and folders."""


class QuotaReport(Message, frozen=True):
    """A folder's quota, and how much of it is used. None stands for no limit."""

    max_bytes: Count | None
    max_names: Count | None
    used: Amount
    in_trash: Amount = Amount()
    """This and the next three are parts of `used`."""
    in_open_writes: Amount = Amount()
    in_jobs: Amount = Amount()
    """What running jobs have uploaded and written so far."""
    in_snapshots: Amount = Amount()
    """What snapshots keep of files that have changed or gone. Each version is a name."""


class GetQuota(Request[QuotaReport | None], frozen=True):
    """Ask for a folder's own quota. The reply is None if it never had one."""

    path: str


class SetQuota(Mutation[None], frozen=True):
    """Set those of a folder's limits that are not None. `clear` first lifts both."""

    path: str
    bytes: Count | None = None
    names: Count | None = None
    clear: bool = False


class TrashEntry(Message, frozen=True):
    """A file or folder that waits in the trash."""

    number: Count
    status: FileStatus
    """Its path is where it was removed from."""
    removed: float
    expires: float
    """If the cluster runs until then."""
    replaced: bool = False
    """Another file took its path. It goes sooner if space is short."""


class ListTrash(Request[list[TrashEntry]], frozen=True):
    """Ask for one page of the caller's trash, oldest first, from the entry past `after`."""

    after: Count = 0
    user: str | None = None
    """The administrator may name another's trash, here and in the next two."""


class Restore(Mutation[None], frozen=True):
    """Bring back what was last replaced at `path` or removed from it, alone or within a folder."""

    path: str
    target: str
    owner: str
    overwrite: bool = False
    user: str | None = None


class EmptyTrash(Mutation[None], frozen=True):
    """Delete all that is in the caller's trash, for good."""

    user: str | None = None


class OpenedFile(Message, frozen=True):
    """A file's status, and where its chunks are."""

    status: FileStatus
    chunks: list[LocatedChunk]
    """The first page of them."""


class OpenFile(Request[OpenedFile], frozen=True):
    """Ask for a file's chunks, each with its holders in the best order for `reader`."""

    path: str
    reader: Name


class LocateChunks(Request[list[LocatedChunk]], frozen=True):
    """Ask for one more page of a file's chunks, from the one that holds `offset`."""

    file: Count
    offset: Count
    reader: Name
    snapshot: Count = 0
    """As in the file's status."""


WriteMode = Literal["create", "overwrite", "append"]


class ChunkPlace(Message, frozen=True):
    """Where a chunk is in a file, which is how people name it."""

    path: str
    number: Count
    """From 1."""
    offset: Count

    def __str__(self) -> str:
        return f"chunk {self.number} of {self.path}"


class NameChunks(Request[dict[int, ChunkPlace]], frozen=True):
    """Ask where these chunks are. Those that are in no file which the caller sees are left out."""

    chunks: Annotated[list[Count], Meta(max_length=PAGE_ITEMS)]
    within: str = ""
    """The one file to look in. Only so are the files of a snapshot looked in."""


Piece = tuple[str, int | None]
"""A node, and the index if what it holds of a chunk is a fragment."""


class ListHolders(Request[dict[int, list[Piece]]], frozen=True):
    """Ask who holds these chunks, the dead included. It leaves out what `NameChunks` would."""

    chunks: Annotated[list[Count], Meta(max_length=PAGE_ITEMS)]


class WriteGrant(Message, frozen=True):
    """The NameNode's permission to write: where to start, and in chunks of what size."""

    chunk_size: Count
    offset: Count
    """Where the first chunk to be written starts in the file."""
    tail: OpenedFile | None = None
    """Set if an append replaces a short last chunk. The writer sends those bytes again first."""


class BeginWrite(Mutation[WriteGrant], frozen=True, tag=True):
    """Begin a file or an append, under a lease. No reader sees it until `FinishWrite`."""

    lease: Name
    """Chosen at random by the writer. It names this write until it is finished or given up."""
    path: str
    mode: WriteMode
    owner: str
    chunk_size: Count | None = None
    replication: Count | None = None
    permissions: Count | None = None
    """A new file's mode. By default 644, less what a file that it replaces did not allow."""


class Pipeline(Message, frozen=True, omit_defaults=True):
    """The nodes that a chunk is to pass through, in order, and the name to store it under."""

    replica: ReplicaId
    nodes: tuple[Peer, ...]
    permit: str = ""
    """What a user shows the first node."""


class PlaceChunk(Mutation[Pipeline], frozen=True, tag=True):
    """Ask for a chunk's id and pipeline, like HDFS's `addBlock`.

    Asked again for the same offset, it gives the chunk a new stamp and a new pipeline.
    """

    lease: Name
    offset: Count
    size: Count
    digest: Annotated[bytes, Meta(max_length=8)]
    writer: Name
    suspects: Annotated[tuple[Name, ...], Meta(max_length=PAGE_ITEMS)] = ()
    """Nodes that this writer has had trouble with."""


class SealChunk(Mutation[None], frozen=True, tag=True):
    """Show that every node of the pipeline has the chunk on its disk."""

    lease: Name
    replica: ReplicaId
    receipts: Annotated[tuple[Receipt, ...], Meta(max_length=MAX_REPLICATION)]
    signature: str = ""
    """The first node's, without which a user could make receipts up."""


class FinishWrite(Mutation[None], frozen=True, tag=True):
    """Publish the write, whose chunks are all sealed, like HDFS's `complete`."""

    lease: Name
    size: Count
    """Of the whole file."""


class AbortWrite(Mutation[None], frozen=True, tag=True):
    """Give up a write. Its chunks become garbage."""

    lease: Name


class RenewLeases(Request[None], frozen=True):
    """Keep these writes and jobs alive for another term."""

    leases: Annotated[tuple[Name, ...], Meta(max_length=PAGE_ITEMS)]


Batchable = (
    Stat
    | MakeFolder
    | Rename
    | Remove
    | SetAttributes
    | SetReplication
    | BeginWrite
    | PlaceChunk
    | SealChunk
    | FinishWrite
    | AbortWrite
)
"""Each has a `tag`, by which the decoder tells them apart."""


class Batch(Request[list[bytes | Refusal]], frozen=True):
    """Many small requests to the NameNode in one. They share a round trip and a commit.

    They are answered in order, each with its encoded reply or its own refusal.
    """

    requests: Annotated[list[Batchable], Meta(max_length=MAX_BATCH_REQUESTS)]
