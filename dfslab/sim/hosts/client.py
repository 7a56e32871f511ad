"""The client library, modelled on `mrclient/files`. Users, tasks and repair all go through it."""

from itertools import count
from typing import NamedTuple

from dfslab.sim.world.disk import bytes_of, content_of
from dfslab.sim.world.site import Site
from dfslab.sim.world.trace import Remark
from dfswire.cluster.home import NAMENODE
from dfswire.errors import DataUnavailable, DfsError
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Reply, Request, files
from dfswire.messages.chunks import ChunkHeader, LocatedChunk, ReplicaId, chunk_name
from dfswire.replicas.checksums import chunk_digest, segment_checksums
from dfswire.text import MIB

DISK_BYTES_PER_S = 500 * MIB
READ_AGAIN_S = 0.25


class Written(NamedTuple):
    replica: ReplicaId
    size: int
    content: int


class NoHolderKnown(DataUnavailable):
    """For as long as the reader kept asking, the NameNode said that no node holds the chunk."""


class Client:
    def __init__(self, site: Site, name: str, boot: int = 0) -> None:
        self.name = name
        self._site = site
        self._leases = (f"{name}-{boot}-{number}" for number in count())
        self._suspected_s: dict[str, float] = {}

    async def ask(self, request: Request[Reply]) -> Reply:
        return await self._site.network.ask(self.name, NAMENODE, request)

    async def parts_in(self, folder: str) -> list[files.FileStatus]:
        listing = page = await self.ask(files.ListFolder(folder))
        while len(page) == PAGE_ITEMS:
            page = await self.ask(files.ListFolder(folder, listing[-1].name))
            listing = listing + page
        return [status for status in listing if status.name.startswith("part-")]

    # Reading

    async def open(self, path: str) -> files.OpenedFile:
        """No simulated file has more than one page of chunks."""
        return await self.ask(files.OpenFile(path, self.name))

    async def read(self, file: files.FileStatus, chunk: LocatedChunk) -> int:
        """The chunk's content. Its replicas may have moved, or their nodes be restarting."""
        timeline, holders_named = self._site.timeline, False
        give_up_s = timeline.now_s + self._site.settings.timers.stale_s
        while (content := await self.fetch(chunk)) is None:
            holders_named |= bool(chunk.holders)
            if timeline.now_s >= give_up_s:
                failure = f"cannot read chunk {chunk_name(chunk.replica.chunk)}"
                if holders_named:
                    raise DataUnavailable(f"{failure}: no holder can supply it", file.path)
                raise NoHolderKnown(f"{failure}: no node holds it", file.path)
            await timeline.sleep(READ_AGAIN_S)
            chunk, *_ = await self.ask(files.LocateChunks(file.id, chunk.offset, self.name))
        return content

    async def fetch(self, chunk: LocatedChunk) -> int | None:
        """Try each holder once. One that sends bad bytes is asked to check its replica."""
        site = self._site
        for node in (holder.node.name for holder in chunk.holders if holder.state != "dead"):
            if not site.network.connects(self.name, node):
                await site.timeline.sleep(site.settings.timers.stale_s)
            server = site.server_at(node, self.name)
            if server is None:
                continue
            try:
                checksums, data = server.read(chunk.replica)
            except DfsError:
                server.check(chunk.replica)
                continue
            sending_s = site.network.transfer_s(node, self.name, chunk.size)
            await site.timeline.sleep(max(sending_s, chunk.size / DISK_BYTES_PER_S))
            if server is site.server_at(node, self.name):
                if segment_checksums(data) == checksums and chunk_digest(checksums) == chunk.digest:
                    return content_of(data)
                server.check(chunk.replica)
        return None

    # Writing

    async def begin(self, path: str, mode: files.WriteMode) -> tuple[str, files.WriteGrant]:
        lease = next(self._leases)
        return lease, await self.ask(files.BeginWrite(lease, path, mode, "student"))

    async def send(self, lease: str, offset: int, size: int, content: int) -> Written:
        """Get one chunk sealed, going round any fault in its pipeline."""
        checksums = segment_checksums(data := bytes_of(size, content))
        while True:
            place = files.PlaceChunk(
                lease, offset, size, chunk_digest(checksums), self.name, self._suspects()
            )
            pipeline = await self.ask(place)
            written = Written(pipeline.replica, size, content)
            header = ChunkHeader(pipeline.replica, size, checksums)
            outcome = await self._site.send_down(self.name, pipeline.nodes, (header,), [data])
            if not outcome.fault:
                await self.ask(files.SealChunk(lease, pipeline.replica, outcome.receipts))
                return written
            self._suspected_s.update(dict.fromkeys(outcome.suspects, self._site.timeline.now_s))
            chunk = pipeline.replica.chunk
            text = f"the pipeline of chunk {chunk_name(chunk)} breaks: {outcome.fault}"
            self._site.trace.add(Remark(text, chunk))
            await self._site.timeline.sleep(READ_AGAIN_S)

    def _suspects(self) -> tuple[str, ...]:
        timers = self._site.settings.timers
        since_s = self._site.timeline.now_s - timers.dead_s - timers.stall_s
        recent = sorted((at_s, node) for node, at_s in self._suspected_s.items() if at_s > since_s)
        return tuple(node for _, node in recent)
