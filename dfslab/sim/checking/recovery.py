"""Once the faults end, the cluster must heal by itself, and keep nothing that it does not need."""

from collections.abc import Iterator

from dfslab.sim.checking.ledger import PromisedFile, Violation
from dfslab.sim.daemons.cluster import Cluster
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import GetReport
from dfswire.messages.chunks import LocatedChunk, chunk_name
from dfswire.messages.files import FileStatus, ListFolder, OpenFile
from dfswire.paths import JOBS_FOLDER
from dfswire.text import count_of
from namenode.core import NameNodeCore


def unrest(cluster: Cluster, core: NameNodeCore) -> str:
    """Why it is too soon to judge, by the daemons' own word."""
    report = core.handle(GetReport())
    for node in report.nodes:
        server = cluster.machines[node.name].server
        if node.liveness != ("live" if server else "dead"):
            return f"{node.name} is taken to be {node.liveness}"
        if server and not (node.reported and server.is_quiet):
            return f"{node.name} has news or chores"
        if server and (server.slot.statuses or server.slot.map_outputs):
            return f"{node.name} still has a task, or the files of one"
    if report.open_writes or report.pending_orders:
        return f"{report.open_writes} writes are open, and {report.pending_orders} orders pending"
    return report.safe_mode.explanation if report.safe_mode else ""


class Audit:
    def __init__(self, cluster: Cluster, core: NameNodeCore) -> None:
        self._core = core
        self._ledger = cluster.ledger
        self._running = {name: m for name, m in cluster.machines.items() if m.server}
        # As the NameNode was told them: it cannot be asked to heal what it cannot see.
        self._racks = len({machine.peer.rack for machine in self._running.values()})

    def findings(self) -> Iterator[Violation]:
        yield from self._namespace()
        for path, file in self._ledger.files.items():
            yield from self._file(path, file)
        yield from self._leaks()

    def _namespace(self) -> Iterator[Violation]:
        listed = {status.path for status in self._files_under("/")}
        for path in sorted(listed ^ self._ledger.files.keys()):
            fault = "exists, but should not" if path in listed else "is missing"
            yield Violation("wrong namespace", f"{path} {fault}")
        for staging in self._core.handle(ListFolder(JOBS_FOLDER)):
            yield Violation("leak", f"{staging.path} outlives its job", job=staging.name)

    def _files_under(self, folder: str) -> Iterator[FileStatus]:
        listing = page = self._core.handle(ListFolder(folder))
        while len(page) == PAGE_ITEMS:
            page = self._core.handle(ListFolder(folder, page[-1].name))
            listing = listing + page
        for status in listing:
            yield from self._files_under(status.path) if status.is_folder else [status]

    def _file(self, path: str, file: PromisedFile) -> Iterator[Violation]:
        chunks = self._core.handle(OpenFile(path, "auditor")).chunks
        if [chunk.replica for chunk in chunks] != [written.replica for written in file.chunks]:
            yield Violation("wrong answer", f"{path} does not have the chunks that were written")
        for chunk in chunks:
            if fault := self._fault_of(chunk, file.replication):
                name = chunk_name(chunk.replica.chunk)
                text = f"chunk {name} of {path} {fault}"
                yield Violation("not healed", text, chunk.replica.chunk)

    def _fault_of(self, chunk: LocatedChunk, replication: int) -> str:
        sound = sorted(self._ledger.sound_on(chunk.replica))
        named = sorted(holder.node.name for holder in chunk.holders if holder.state != "dead")
        wanted = min(replication, len(self._running))
        if named != sound:
            return f"is sound on {', '.join(sound)}, but the NameNode names {', '.join(named)}"
        if len(sound) != wanted:
            return f"has {count_of(len(sound), 'sound copy', 'sound copies')}, not {wanted}"
        if len({self._running[node].peer.rack for node in sound}) < min(2, self._racks):
            return f"has all its copies on one rack: {', '.join(sound)}"
        return ""

    def _leaks(self) -> Iterator[Violation]:
        needed = {w.replica for file in self._ledger.files.values() for w in file.chunks}
        for name, machine in self._running.items():
            for replica, file in machine.disk.files.items():
                if file.rotten or replica not in needed:
                    which = "is rotten" if file.rotten else "no file uses"
                    yield Violation("leak", f"{name} keeps {replica}, which {which}", replica.chunk)
        report = self._core.handle(GetReport())
        if report.chunks != len(needed):
            text = f"the NameNode records {report.chunks} chunks, but files use {len(needed)}"
            yield Violation("leak", text)
        if report.missing_chunks:
            yield Violation("wrong answer", "the NameNode reports chunks that are sound as missing")
