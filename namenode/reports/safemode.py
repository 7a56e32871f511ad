"""Safe mode: while the NameNode cannot trust its picture of the cluster, it changes nothing."""

from copy import copy
from dataclasses import dataclass

import apsw

from dfswire.errors import DfsError, ReadOnly, TryAgain
from dfswire.events import EventLog, SafeModeChanged
from dfswire.messages.admin import SafeMode
from dfswire.text import count_of
from namenode.nodes.membership import Membership
from namenode.reports.chunk_reports import ChunkReports


@dataclass
class SafeModeSwitch:
    """Whether safe mode is on, and why: a start, a full disk, unknown chunks, or an operator."""

    _db: apsw.Connection
    _members: Membership
    _reports: ChunkReports
    _events: EventLog

    def __post_init__(self) -> None:
        self._manual = bool(self._db.execute("SELECT manual_safe_mode FROM cluster").get)
        self._announced: str | None = None
        self.no_room: DfsError | None = None
        self.starting = True
        """Until every known node has reported its replicas or been given up for dead."""
        self.review()

    def current(self) -> SafeMode | None:
        if self.starting:
            awaited = ", ".join(self._awaited_nodes())
            return SafeMode("starting", f"the NameNode is waiting for chunk reports from {awaited}")
        if self.no_room:
            return SafeMode("disk-full", str(self.no_room))
        if self._reports.unknown:
            replicas = count_of(len(self._reports.unknown), "replica")
            return SafeMode(
                "unknown-chunks",
                f"the nodes hold {replicas} that the metadata does not know, so it is older than "
                "the data; restore a newer backup, or run `dfs admin safemode leave` to keep "
                "them as files in /lost+found",
            )
        if self._manual:
            return SafeMode("manual", "an operator asked; end it with `dfs admin safemode leave`")
        return None

    def require_started(self) -> None:
        if self.starting and (mode := self.current()):
            raise TryAgain(mode.explanation)

    def require_room(self) -> None:
        if self.no_room:
            raise copy(self.no_room)

    def require_writable(self) -> None:
        self.require_started()
        if mode := self.current():
            raise ReadOnly(f"the cluster is in safe mode: {mode.explanation}")

    def await_reports(self) -> None:
        self.starting = True

    def set_manual(self, on: bool) -> None:
        self._db.execute("UPDATE cluster SET manual_safe_mode = ?", (on,))
        self._manual = on
        self.review()

    def review(self) -> None:
        """End the start if no report is awaited, and emit an event if the mode has changed."""
        self.starting = self.starting and bool(self._awaited_nodes())
        mode = self.current()
        if (kind := mode.kind if mode else None) != self._announced:
            self._announced = kind
            reason = mode.explanation if mode else "the replicas are accounted for"
            self._events.emit(SafeModeChanged(mode is not None, reason))

    def _awaited_nodes(self) -> list[str]:
        return [
            node.name
            for node in self._members
            if node.liveness != "dead" and node.service != "retired" and not node.has_reported
        ]
