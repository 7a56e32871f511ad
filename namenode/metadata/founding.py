"""Starting a new edit log, as making, upgrading or restoring a cluster does, and nothing else."""

from collections.abc import Sequence
from contextlib import closing
from random import Random

from dfswire.messages.namenodes import Office, Position, Roster, Seat
from namenode.metadata.edit_log import EditLog, Promises
from namenode.metadata.folder import Folder
from namenode.metadata.image import Label, write_label

FIRST = Position(0, 1)
"""Where a new log stands. A member with no log is at 0, so it has to copy a peer's database."""


def new_member_id(random: Random) -> int:
    return random.randrange(1, 2**63)


def voting_seats(names: Sequence[str], random: Random) -> tuple[Seat, ...]:
    return tuple(Seat(name, new_member_id(random), votes=True) for name in names)


def start_log(folder: Folder, cluster_id: str, log_id: int, roster: Roster, seat: Seat) -> None:
    """Make the database in `folder` the start of a new log, as kept by the holder of `seat`."""
    with closing(folder.open_image(may_write=True)) as db:
        write_label(db, Label(log_id, FIRST, roster))
    EditLog(folder, cluster_id, Promises(seat.id, Office(log_id, 0))).restart_at(FIRST, roster)
