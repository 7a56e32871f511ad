"""An inode: a file or a folder, as it is now or as a snapshot sees it."""

from typing import NamedTuple

from dfswire.messages.accounts import ADMINISTRATOR_UID, Principal
from dfswire.messages.files import FileStatus

PRIVATE = 0o700
COLUMNS = """id, parent, name, is_folder, size, replication, chunk_size, modified, owner, mode, uid,
             quota, coding"""
"""Those that `inodes` and `versions` have alike."""


class Owner(NamedTuple):
    """Whose a new file or folder is."""

    name: str
    uid: int = ADMINISTRATOR_UID

    @classmethod
    def of(cls, who: Principal, label: str) -> "Owner":
        """The administrator's files bear whatever name the client gives, such as its login."""
        return cls(label if who.is_administrator else who.name, who.uid)


class Inode(NamedTuple):
    """A file or a folder: one row of the `inodes` table."""

    id: int
    parent: int
    name: str
    is_folder: bool
    size: int
    replication: int
    chunk_size: int
    modified: float
    owner: str
    mode: int
    uid: int
    quota: int
    coding: str = ""
    since: int = 0
    snapshot: int = 0
    """Not a column: the number of the snapshot through which it is seen, if any."""
    keeper: int = 0
    """Not a column: if it has changed since that snapshot, the inode that has its old extents."""

    @property
    def contents(self) -> int:
        """The inode under which its extents are listed."""
        return self.keeper or self.id

    @property
    def raw_size(self) -> int:
        return self.size * self.replication

    @property
    def pays_for_fragments(self) -> bool:
        """Quotas charge a coded file for its replication, and fragments take more than 1 copy."""
        return self.replication != 1 or not (self.quota or self.uid)

    def status(self, path: str) -> FileStatus:
        return FileStatus(
            path, self.id, bool(self.is_folder), *self[4:10], self.coding, self.snapshot
        )


def name_order(backwards: bool) -> tuple[str, str]:
    """For the SQL of a listing: the comparison with the name to start from, and the order."""
    return ("<", "name DESC") if backwards else (">", "name")
