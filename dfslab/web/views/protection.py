"""How a file is protected, in words: its scheme, what that costs, and what it can still lose."""

from collections import Counter

from dfslab.web.views.verdict import Tone
from dfswire.coding import CODINGS, MIN_CODED_BYTES
from dfswire.messages import Message
from dfswire.messages.chunks import LocatedChunk
from dfswire.messages.files import FileStatus, OpenedFile
from dfswire.text import count_of, format_size


class Protection(Message, frozen=True):
    """It goes by where the chunks are now, and not by what the file asks for."""

    scheme: str
    cost: str
    margin: str
    tone: Tone
    """Of the margin."""
    lost_chunks: int


def protection_of(opened: OpenedFile) -> Protection:
    """Of the first page of chunks that the NameNode gives, which is all of most files."""
    status, chunks = opened.status, opened.chunks
    size, stored = sum(chunk.size for chunk in chunks), sum(map(_stored_bytes, chunks))
    cost = f"{format_size(stored)} on disk, {stored / size:.0%} of its size"
    if any(chunk.fragments for chunk in chunks):
        replicas = count_of(status.replication, "replica")
        cost += f", where {replicas} would take {format_size(size * status.replication)}"
    lost = sum(not chunk.is_readable() for chunk in chunks)
    tone, margin = _margin(status, chunks, lost)
    scope = f" (in its first {count_of(len(chunks), 'chunk')})" if size < status.size else ""
    return Protection(_scheme(status, chunks), f"{cost}{scope}.", f"{margin}{scope}.", tone, lost)


def _scheme(status: FileStatus, chunks: list[LocatedChunk]) -> str:
    replicated = f"Replicated: {count_of(status.replication, 'copy', 'copies')} of each chunk."
    small = f"Chunks under {format_size(MIN_CODED_BYTES)} stay replicated."
    policy = next((chunk.coding for chunk in chunks if chunk.coding), "")
    unconverted = sum(not _is_stored_as_asked(chunk) for chunk in chunks)
    progress = f" Still being converted: {count_of(unconverted, 'chunk')}." if unconverted else ""
    if not policy:
        note = f" It asks for {status.coding}. {small}" if status.coding else ""
        return replicated + note + progress
    k, m = CODINGS[policy]
    note = "" if all(chunk.coding for chunk in chunks) else f" {small}"
    return (
        f"Coded as {policy}: each chunk is {k} data and {m} parity fragments, "
        f"and any {k} give it back.{note}{progress}"
    )


def _is_stored_as_asked(chunk: LocatedChunk) -> bool:
    policies = {holder.fragment.policy for holder in chunk.fragments if holder.state != "dead"}
    policies |= {"" for holder in chunk.holders if holder.state != "dead"}
    return policies <= {chunk.coding}


def _stored_bytes(chunk: LocatedChunk) -> int:
    """On the nodes that are not dead."""
    replicas = sum(chunk.size for holder in chunk.holders if holder.state != "dead")
    return replicas + sum(h.fragment.size for h in chunk.fragments if h.state != "dead")


def _margin(status: FileStatus, chunks: list[LocatedChunk], lost: int) -> tuple[Tone, str]:
    if lost:
        return "bad", f"No good copy is in reach for {lost:,} of {count_of(len(chunks), 'chunk')}"
    spare = min(map(_spare_nodes, chunks))
    if not spare:
        return "warn", "It can bear no more losses: one more node could take a chunk with it"
    is_short = any(_spare_nodes(chunk) < _spare_by_design(status, chunk) for chunk in chunks)
    racks = (
        "or any one rack"
        if all(map(_outlasts_any_rack, chunks))
        else "but one rack could take a chunk with it"
    )
    nodes = count_of(spare, "more node" if is_short else "node")
    return "warn" if is_short else "good", f"It can lose any {nodes}, {racks}"


def _spare_nodes(chunk: LocatedChunk) -> int:
    """How many of its nodes it can lose, whichever they are. A silent one is not counted on."""
    good = {holder.fragment for holder in chunk.fragments if holder.state == "good"}
    by_coding = Counter(fragment.coding for fragment in good)
    copies = sum(holder.state == "good" for holder in chunk.holders)
    return max(0, copies - 1, *(count - coding.k for coding, count in by_coding.items()))


def _spare_by_design(status: FileStatus, chunk: LocatedChunk) -> int:
    return CODINGS[chunk.coding].m if chunk.coding else status.replication - 1


def _outlasts_any_rack(chunk: LocatedChunk) -> bool:
    holders = *chunk.holders, *chunk.fragments
    return all(
        chunk.is_readable(
            {h.node.name for h in holders if h.node.rack == rack or h.state != "good"}
        )
        for rack in {holder.node.rack for holder in holders}
    )
