"""Starting a new edit log, as making, upgrading or restoring a cluster does, and nothing else."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from random import Random

from msgspec.structs import replace

from dfswire.cluster.home import ClusterHome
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


def start_log_alone(path: Path, home: ClusterHome, name: str, after_log_id: int = 0) -> None:
    """Start a log that is newer than any known, with this member as its only voter.

    Those on other machines keep their seats, but as strangers, and on one machine the leader seats
    the rest itself. Each copies this member, and then gets a vote.
    """
    # The others get ids that no one has. With none, they would be waited for as newcomers are.
    seats = {
        seat.name: replace(seat, id=new_member_id(Random()), votes=seat.name == name)
        for seat in home.seats()
        if seat.host or seat.name == name
    }
    own = seats[name]
    heard_log_id = home.addresses.read().version[0] if home.addresses else 0
    log_id = max(time.time_ns() // 10**6, after_log_id + 1, heard_log_id + 1)
    roster = Roster(tuple(seats.values()), 5 if len(seats) > 3 else home.settings.namenodes)
    with closing(Folder(path, home.settings.cluster_id)) as folder:
        start_log(folder, home.settings.cluster_id, log_id, roster, own)
