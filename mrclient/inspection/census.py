"""Counting chunks by their health."""

from dataclasses import dataclass

from mrclient.inspection.checking import LOST, FileHealth


@dataclass
class Census:
    files: int = 0
    size: int = 0
    chunks: int = 0
    lost: int = 0
    """Chunks with no good replica: the missing and the corrupt."""
    missing: int = 0
    lost_only_copies: int = 0
    """The lost chunks of files that asked for a single replica."""
    with_damage: int = 0
    under_replicated: int = 0
    over_replicated: int = 0
    on_one_rack: int = 0
    replicas: int = 0
    replicas_wanted: int = 0
    replicas_lacking: int = 0

    def add(self, file: FileHealth) -> None:
        self.files += 1
        self.size += file.size
        for chunk in file.chunks:
            self.chunks += 1
            self.lost += chunk.condition in LOST
            self.missing += chunk.condition == "missing"
            self.lost_only_copies += chunk.condition in LOST and file.replication == 1
            self.with_damage += bool(chunk.damaged)
            self.under_replicated += chunk.condition == "under-replicated"
            self.over_replicated += len(chunk.replicas) > file.replication
            self.on_one_rack += chunk.condition == "one rack"
            self.replicas += len(chunk.replicas)
            self.replicas_wanted += file.replication
            self.replicas_lacking += max(0, file.replication - len(chunk.replicas))
