"""The decisions of a read: which holder to try, which bytes to trust, and when to give up.

Clients, tasks and repair all read through this code, so none is handed an unverified byte. As in
`write_core.py` there is no I/O: each `yield` is an instruction, and evaluates to what came of it.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from dfswire.clock import Backoff, Clock, Pause
from dfswire.cluster.settings import Timers
from dfswire.coding import Coding
from dfswire.errors import (
    Damaged,
    DataUnavailable,
    DfsError,
    InvalidPermit,
    NotFound,
    Throttled,
    TryAgain,
)
from dfswire.messages.chunks import FragmentHolder, LocatedChunk, ReplicaId, chunk_name
from dfswire.messages.files import LocateChunks, OpenedFile
from dfswire.replicas.checksums import SEGMENT_BYTES, chunk_digest, sound_bytes
from dfswire.replicas.codec import stripe_size
from dfswire.replicas.stripe import Stripe
from dfswire.rpc.network import CLIENT
from dfswire.topology import Peer

STRIPES_AT_ONCE = 32
"""Bounds the memory that a read of fragments takes, however large its buffer."""
SPARE_BUFFERS = 12


class Fetch(NamedTuple):
    """Instruction: fill `buffer` from a node's replica. The answer is the chunk's checksums."""

    node: Peer
    chunk: LocatedChunk
    """Its `replica` names what to read, which may be a fragment."""
    offset: int
    """Within that, at the start of a segment."""
    buffer: memoryview
    timeout_s: float
    upcoming: tuple[tuple[Peer, LocatedChunk], ...] = ()
    """The same range of these is fetched next. A shell may ask now, so that all send at once."""


class AskToCheck(NamedTuple):
    """Instruction: ask a node to read its replica through, and to report it if it is damaged."""

    node: Peer
    replica: ReplicaId
    permit: str


T = TypeVar("T")
ReadSteps = Generator[Fetch | AskToCheck | LocateChunks | Pause, Any, T]


class ReadCore:
    """How one client reads chunks. Its reads share it, so that one finds a dead node for all."""

    def __init__(self, reader: str, timers: Timers, clock: Clock) -> None:
        self.reader, self.timers, self.clock = reader, timers, clock
        self._last_fault_s: dict[str, float] = {}
        self._spare_buffers: deque[bytearray] = deque(maxlen=SPARE_BUFFERS)
        """For fragments. Fresh memory would cost more in page faults than the rest of the read."""

    def read(self, buffer: memoryview, chunk: LocatedChunk, offset: int) -> ReadSteps[None]:
        """Fill `buffer` with whole segments of the chunk, from the one that starts at `offset`.

        Each holder supplies what it can. So a chunk is readable as long as every segment is sound
        somewhere, even if no replica is sound throughout. Likewise a coded one, as long as each
        stripe has k sound cells.
        """
        faults: dict[str, OSError] = {}
        filled, step = 0, len(buffer)
        while filled < len(buffer):
            rest = buffer[filled:][:step]
            progress = yield from self._try_each_holder(rest, chunk, offset + filled, faults)
            for coding in dict.fromkeys(holder.fragment.coding for holder in chunk.fragments):
                if not progress:
                    progress = yield from self._decode(coding, rest, chunk, offset + filled, faults)
            if progress:
                filled += progress
            elif step > SEGMENT_BYTES and any(isinstance(f, Damaged) for f in faults.values()):
                step = SEGMENT_BYTES  # A replica that has lost its end refuses a longer range.
            else:
                raise _unavailable(chunk, faults)

    def _try_each_holder(
        self, buffer: memoryview, chunk: LocatedChunk, offset: int, faults: dict[str, OSError]
    ) -> ReadSteps[int]:
        """Each holder takes over where the last one failed. Returns how many bytes are sound."""
        filled, holders = 0, self._holders_to_try(chunk)
        for node in holders:
            # A slow holder is soon left for the next, but the last is worth waiting for.
            timeout_s = self.timers.stall_s if node is holders[-1] else self.timers.stale_s
            rest, start = buffer[filled:], offset + filled
            try:
                checksums = yield from _fetch(Fetch(node, chunk, start, rest, timeout_s))
                filled += sound_bytes(rest, start, checksums)
                if filled == len(buffer):
                    break
                raise Damaged("a segment is corrupt")
            except OSError as error:
                yield from self._note_fault(node, chunk, error, faults)
        return filled

    def _decode(
        self,
        coding: Coding,
        buffer: memoryview,
        chunk: LocatedChunk,
        offset: int,
        faults: dict[str, OSError],
    ) -> ReadSteps[int]:
        """Fetch one fragment after another until each stripe is whole. Returns the sound bytes."""
        step, end = stripe_size(coding), offset + len(buffer)
        starts = range(offset - offset % step, end, step)[:STRIPES_AT_ONCE]
        stripes = [Stripe(coding, start, min(step, chunk.size - start)) for start in starts]
        sources, buffers = self._fragments_to_try(chunk, coding), []
        for tried, source in enumerate(sources):
            if not (short := [stripe for stripe in stripes if not stripe.is_done]):
                break
            first, last = short[0].cell_start, short[-1].cell_end
            buffers.append(self._buffer_of(last - first))
            cells = memoryview(buffers[-1])[: last - first]
            has_stand_in = len(sources) - len(faults) > coding.k and tried < len(sources) - 1
            timeout_s = self.timers.stale_s if has_stand_in else self.timers.stall_s
            part = _part_of(chunk, source)
            upcoming = tuple((h.node, _part_of(chunk, h)) for h in sources[tried + 1 : coding.k])
            try:
                fetch = Fetch(source.node, part, first, cells, timeout_s, upcoming)
                checksums = yield from _fetch(fetch)
            except OSError as error:
                yield from self._note_fault(source.node, part, error, faults)
                continue
            for stripe in short:
                cell = cells[stripe.cell_start - first : stripe.cell_end - first]
                for start, data in stripe.add(source, cell, checksums).items():
                    wanted = data[max(0, offset - start) : max(0, end - start)]
                    buffer[max(0, start - offset) :][: len(wanted)] = wanted
        self._spare_buffers += buffers
        for source in dict.fromkeys(each for stripe in stripes for each in stripe.suspects):
            doubt = Damaged("a stripe that it is part of is corrupt")
            yield from self._note_fault(source.node, _part_of(chunk, source), doubt, faults)
        sound_to = next((s.start for s in stripes if not s.is_done), starts[-1] + step)
        return max(0, min(sound_to, end) - offset)

    def _buffer_of(self, size: int) -> bytearray:
        with suppress(IndexError):
            if len(spare := self._spare_buffers.pop()) >= size:
                return spare
        return bytearray(size)

    def _note_fault(
        self, node: Peer, chunk: LocatedChunk, error: OSError, faults: dict[str, OSError]
    ) -> ReadSteps[None]:
        if not isinstance(error, InvalidPermit | Throttled):  # Those are about us, not the node.
            self._last_fault_s[node.name] = self.clock.monotonic_s()
            # The fault may be ours, or the network's. Only its holder can condemn a replica.
            if node.name not in faults and not isinstance(error, TryAgain):
                with suppress(DfsError):
                    yield AskToCheck(node, chunk.replica, chunk.permit)
        faults[node.name] = error

    def _holders_to_try(self, chunk: LocatedChunk) -> list[Peer]:
        """The NameNode's order, except that nodes which lately let us down come last."""
        nodes = [holder.node for holder in chunk.holders if holder.state != "dead"]
        return sorted(nodes, key=self._failed_lately)

    def _fragments_to_try(self, chunk: LocatedChunk, coding: Coding) -> list[FragmentHolder]:
        """Of the promising ones, data comes before parity, since it needs no arithmetic."""
        usable = [h for h in chunk.fragments if h.state != "dead" and h.fragment.coding == coding]
        return sorted(usable, key=lambda h: (self._failed_lately(h.node), h.state != "good"))

    def _failed_lately(self, node: Peer) -> bool:
        lately_s = self.clock.monotonic_s() - self.timers.retry_s
        return self._last_fault_s.get(node.name, lately_s) > lately_s


class FileReadCore:
    """How one open file is read: it finds the chunk at a position, and has a `ReadCore` read it."""

    def __init__(self, core: ReadCore, opened: OpenedFile) -> None:
        self._core = core
        self._file, self._chunks = opened.status, opened.chunks

    def read(self, buffer: memoryview, position: int) -> ReadSteps[int]:
        """Fill the start of `buffer`, from one chunk. Returns how many bytes that was."""
        chunk = self._known_chunk_at(position) or (yield from self._locate(position))
        with suppress(DataUnavailable):
            return (yield from self._read_within(chunk, buffer, position))
        # The replicas may have moved since we asked, their nodes may just be restarting, or our
        # permit may have run out.
        backoff = Backoff(self._core.clock, self._core.timers.stale_s)
        while True:
            chunk = yield from self._locate(position)
            try:
                return (yield from self._read_within(chunk, buffer, position))
            except DataUnavailable as error:
                states = {holder.state for holder in (*chunk.holders, *chunk.fragments)}
                if backoff.is_over or (states and states <= {"dead", "damaged"}):
                    raise DataUnavailable(str(error), self._file.path) from None
            yield backoff.next_pause()

    def _known_chunk_at(self, position: int) -> LocatedChunk | None:
        index = bisect_right(self._chunks, position, key=attrgetter("offset")) - 1
        if index >= 0 and position < self._chunks[index].offset + self._chunks[index].size:
            return self._chunks[index]
        return None

    def _locate(self, position: int) -> ReadSteps[LocatedChunk]:
        """Ask the NameNode for a page of chunks, which starts with the one at `position`."""
        request = LocateChunks(self._file.id, position, self._core.reader, self._file.snapshot)
        try:
            page: list[LocatedChunk] = yield request
        except NotFound as error:
            raise NotFound(str(error), self._file.path) from None
        self._chunks = page
        return page[0]

    def _read_within(self, chunk: LocatedChunk, view: memoryview, position: int) -> ReadSteps[int]:
        """Only whole segments can be verified, so a part of one is read into a spare buffer."""
        offset = position - chunk.offset
        if offset == 0 < chunk.offset and self._is_remote_to_a_task(chunk):
            # A map that enters another node's chunk mostly wants just the end of its last line.
            view = view[:SEGMENT_BYTES]
        skip, left = offset % SEGMENT_BYTES, chunk.size - offset
        direct = left if len(view) >= left else len(view) - len(view) % SEGMENT_BYTES
        if direct and not skip:
            yield from self._core.read(view[:direct], chunk, offset)
            return direct
        segment = memoryview(bytearray(min(SEGMENT_BYTES, left + skip)))
        yield from self._core.read(segment, chunk, offset - skip)
        wanted = segment[skip : skip + len(view)]
        view[: len(wanted)] = wanted
        return len(wanted)

    def _is_remote_to_a_task(self, chunk: LocatedChunk) -> bool:
        me = self._core.reader
        return me != CLIENT and all(holder.node.name != me for holder in chunk.holders)


def _part_of(chunk: LocatedChunk, holder: FragmentHolder) -> LocatedChunk:
    return replace(chunk, replica=chunk.replica.part(holder.fragment))


def _fetch(fetch: Fetch) -> ReadSteps[bytes]:
    checksums: bytes = yield fetch
    if fetch.chunk.digest and chunk_digest(checksums) != fetch.chunk.digest:
        raise Damaged("its checksums are not the ones that were written")
    return checksums


def _unavailable(chunk: LocatedChunk, faults: dict[str, OSError]) -> DataUnavailable:
    holders = (*chunk.holders, *chunk.fragments)
    reasons = [f"{holder.node.name} is dead" for holder in holders if holder.state == "dead"]
    what = "fragment" if chunk.fragments and not chunk.holders else "replica"
    if what == "fragment":
        coding = chunk.fragments[0].fragment.coding
        reasons.insert(0, f"it needs {coding.k} sound fragments of its {coding.nodes}")
    for node, error in faults.items():
        unusable = f"the {what} on {node} is unusable ({error.strerror})"
        reasons.append(str(error) if isinstance(error, TryAgain | InvalidPermit) else unusable)
    why = "; ".join(reasons) or "no node holds it"
    return DataUnavailable(f"cannot read chunk {chunk_name(chunk.replica.chunk)}: {why}")
