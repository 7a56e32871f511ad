"""Who keeps the log: how the leader seats, promotes and removes members, one at a time.

A new member copies the log without a vote, so that no commit waits for it (thesis §4.2.1).
"""

from typing import NamedTuple

from msgspec.structs import replace

from dfswire.events import NameNodeChanged
from dfswire.messages.namenodes import Roster, Seat, namenode_names
from namenode.consensus.raft import Raft


class RosterChange(NamedTuple):
    """A roster that differs from the last by one seat, and why."""

    roster: Roster
    event: NameNodeChanged


def next_change(raft: Raft) -> RosterChange | None:
    """The leader's next step towards the wanted members, all voting."""
    roster = raft.log.roster
    names = namenode_names(roster.wanted)
    for seat in roster.seats:
        peer = raft.followers.get(seat.name)
        if peer and seat.name not in names:
            seats = tuple(other for other in roster.seats if other != seat)
            event = NameNodeChanged(seat.name, "removed", f"only {', '.join(names)} should stay")
            return RosterChange(replace(roster, seats=seats), event)
        if peer and peer.reply and peer.reply.id != seat.id:
            newcomer = replace(seat, id=peer.reply.id, votes=False)
            return seating(roster, newcomer, "joining", peer.reply.lacks or "it has come back")
    # A machine takes its seat when it joins the cluster. On one machine all are there to be had.
    if not any(seat.host for seat in roster.seats):
        for name in names:
            if not roster.seat(name):
                return seating(roster, Seat(name), "awaited", f"there should be {len(names)}")
    ready = [seat for seat in roster.seats if not seat.votes and _is_fit(raft, seat.name)]
    # Two voters are worse than one, since the loss of either stops both. So an odd number grows
    # only when it can go on to the next.
    if len(ready) > len(roster.voters) % 2:
        return seating(roster, replace(ready[0], votes=True), "a standby", "it has caught up")
    return None


def seating(roster: Roster, seat: Seat, state: str, reason: str) -> RosterChange:
    """Add a seat, or replace the one of its name."""
    seats = {each.name: each for each in (*roster.seats, seat)}
    in_order = tuple(seats[name] for name in sorted(seats))
    return RosterChange(replace(roster, seats=in_order), NameNodeChanged(seat.name, state, reason))


def heirs(raft: Raft) -> list[str]:
    """The standbys that could take over now, and are to stay."""
    roster = raft.log.roster
    staying = namenode_names(roster.wanted)
    return [name for name in roster.voters if name in staying and _is_fit(raft, name)]


def _is_fit(raft: Raft, name: str) -> bool:
    peer = raft.followers.get(name)
    return bool(peer and peer.is_caught_up and peer.reply and not peer.reply.disk_fault)
