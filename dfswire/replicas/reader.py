"""The verified replica reader. Clients, tasks and repair all read chunks through it."""

import time
from contextlib import closing, suppress

from dfswire.errors import Damaged, DataUnavailable, DfsError, TryAgain
from dfswire.messages.chunks import CheckReplica, LocatedChunk, chunk_name
from dfswire.replicas import layout
from dfswire.replicas.checksums import SEGMENT_BYTES, checksums_size, chunk_digest, sound_bytes
from dfswire.rpc.client import Caller
from dfswire.topology import Peer


class ReplicaReader:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._last_fault_s: dict[str, float] = {}

    def read_into(self, buffer: memoryview, chunk: LocatedChunk, offset: int) -> None:
        """Fill `buffer` with whole segments of the chunk, from the segment that starts at `offset`.

        Each holder supplies what it can. So a chunk is readable as long as every segment is sound
        somewhere, even if no replica is sound throughout.
        """
        faults: dict[str, OSError] = {}
        filled, step = 0, len(buffer)
        while filled < len(buffer):
            progress = self._ask_each_holder(buffer[filled:][:step], chunk, offset + filled, faults)
            filled += progress
            if progress:
                continue
            if step <= SEGMENT_BYTES or not any(isinstance(f, Damaged) for f in faults.values()):
                raise _unavailable(chunk, faults)
            step = SEGMENT_BYTES  # A replica that has lost its end refuses a longer range outright.

    def _ask_each_holder(
        self, buffer: memoryview, chunk: LocatedChunk, offset: int, faults: dict[str, OSError]
    ) -> int:
        """Each goes on from where the last one failed. Returns how many bytes are filled."""
        filled, holders = 0, self._holders_to_try(chunk)
        for node in holders:
            try:
                last_resort = node is holders[-1]
                filled += self._read_from(
                    node, buffer[filled:], chunk, offset + filled, last_resort
                )
                if filled == len(buffer):
                    break
                raise Damaged("a segment is corrupt")
            except OSError as error:
                self._last_fault_s[node.name] = time.monotonic()
                if node.name not in faults and not isinstance(error, TryAgain):
                    self._ask_to_check(node, chunk)
                faults[node.name] = error
        return filled

    def _holders_to_try(self, chunk: LocatedChunk) -> list[Peer]:
        """The NameNode's order, except that nodes which lately let us down come last."""
        lately = time.monotonic() - self._caller.home.timers.retry_s
        nodes = [holder.node for holder in chunk.holders if holder.state != "dead"]
        return sorted(nodes, key=lambda node: self._last_fault_s.get(node.name, lately) > lately)

    def _read_from(
        self, node: Peer, buffer: memoryview, chunk: LocatedChunk, offset: int, last_resort: bool
    ) -> int:
        """Read from one holder, and return how many of the bytes are sound."""
        if node.name == self._caller.name:
            checksums = self._read_own_disk(buffer, chunk, offset)
        else:
            timers = self._caller.home.timers
            timeout_s = timers.stall_s if last_resort else timers.stale_s
            checksums = self._read_network(node, buffer, chunk, offset, timeout_s)
        if chunk.digest and chunk_digest(checksums) != chunk.digest:
            raise Damaged("its checksums are not the ones that were written")
        return sound_bytes(buffer, offset, checksums)

    def _read_own_disk(self, buffer: memoryview, chunk: LocatedChunk, offset: int) -> bytes:
        home = self._caller.home
        folder = home.folder_of(self._caller.name)
        with open(layout.data_file(folder, chunk.replica), "rb") as file:
            file.seek(offset)
            if file.readinto(buffer) != len(buffer):
                raise Damaged("it is too short")
        content = layout.checksums_file(folder, chunk.replica).read_bytes()
        return layout.parse_checksums_file(content, home.settings.cluster_id, chunk.replica)

    def _read_network(
        self, node: Peer, buffer: memoryview, chunk: LocatedChunk, offset: int, timeout_s: float
    ) -> bytes:
        """The response holds all of the chunk's checksums, and then the bytes asked for."""
        target = f"/replicas/{chunk.replica}?offset={offset}&length={len(buffer)}"
        checksums = bytearray(checksums_size(chunk.size))
        with closing(self._caller.open(node, "GET", target, timeout_s=timeout_s)) as exchange:
            if exchange.response().length != len(checksums) + len(buffer):
                raise Damaged("its checksum file has the wrong length")
            exchange.read_into(memoryview(checksums))
            exchange.read_into(buffer)
        return bytes(checksums)

    def _ask_to_check(self, node: Peer, chunk: LocatedChunk) -> None:
        # The fault may be this reader's, or the network's. Only the holder can condemn a replica.
        with suppress(DfsError):
            self._caller.call(node, CheckReplica(chunk.replica))


def _unavailable(chunk: LocatedChunk, faults: dict[str, OSError]) -> DataUnavailable:
    reasons = [f"{holder.node.name} is dead" for holder in chunk.holders if holder.state == "dead"]
    for node, error in faults.items():
        unusable = f"the replica on {node} is unusable ({error.strerror})"
        reasons.append(str(error) if isinstance(error, TryAgain) else unusable)
    why = "; ".join(reasons) or "no node holds it"
    return DataUnavailable(f"cannot read chunk {chunk_name(chunk.replica.chunk)}: {why}")
