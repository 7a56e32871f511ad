"""How the NameNodes stand, as told by asking each: who is active, and what ails the others."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Literal

from dfslab.local import processes
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.errors import BadRequest, NotFound, NotRunning, TryAgain, Unauthorized
from dfswire.messages import Reply, Request
from dfswire.messages.namenodes import GetNameNodeState, IsActive, NameNodeState, namenode_names
from dfswire.rpc.client import Caller

Role = Literal["active", "standby"] | None


def is_paused(home: ClusterHome, daemon: str) -> bool:
    presence = home.find(daemon)
    return bool(presence and processes.state_of(processes.process_of(presence.pid)) == "paused")


def ask_each(home: ClusterHome, kind: str, request: Request[Reply]) -> dict[str, Reply]:
    """Ask all the daemons of a kind at once, and once. Those that do not answer are left out."""

    def ask(name: str) -> Reply | None:
        try:
            return caller.call(caller.locate(name), request, home.timers.stale_s)
        except (TryAgain, NotRunning):
            return None
        except Unauthorized:
            # A lost machine's address may be a stranger's. But if all refuse, the fault is ours.
            refusing.add(name)
            if home.machine is None or refusing >= set(home.names_for(kind)):
                raise
            return None

    refusing: set[str] = set()
    with closing(Caller(home)) as caller, ThreadPoolExecutor() as threads:
        while True:
            seats = home.seats()
            names = [name for name in home.names_for(kind) if not is_paused(home, name)]
            replies = list(zip(names, threads.map(ask, names), strict=True))
            if home.seats() == seats:  # Or else a reply has told of another machine.
                return {name: reply for name, reply in replies if reply is not None}


def active_now(home: ClusterHome, kind: str) -> str | None:
    """The daemon of this kind that is active at this moment, if any. It waits for no election."""
    if kind == NAMENODE:
        leader = Survey(home).leader
        return leader.name if leader else None
    return next((name for name, yes in ask_each(home, kind, IsActive()).items() if yes), None)


class Survey:
    """What each NameNode says of itself at one moment, and what follows from that."""

    def __init__(self, home: ClusterHome) -> None:
        self.states = ask_each(home, NAMENODE, GetNameNodeState())
        self._slow = {
            name
            for name in home.namenodes()
            if name not in self.states and home.find(name) and not is_paused(home, name)
        }
        leaders = [state for state in self.states.values() if self._has_majority(state)]
        self.leader = max(leaders, key=lambda state: state.office, default=None)

    def role_of(self, name: str) -> Role:
        if self.leader and name == self.leader.name:
            return "active"
        is_voter = self.leader and name in self.leader.roster.voters
        return "standby" if is_voter and self.has_caught_up(name) else None

    def is_fit_heir(self, name: str) -> bool:
        return self.role_of(name) == "standby" and not self.states[name].disk_fault

    def has_caught_up(self, name: str) -> bool:
        own, leader = self.states.get(name), self.leader
        if not (own and leader) or own.lacks or own.office != leader.office:
            return False
        return own is leader or any(o.name == name and o.is_caught_up for o in leader.others)

    def can_elect(self) -> bool:
        """Whether one with a database has a majority about it that keeps the same log."""
        for own in self.states.values():
            peers = {n for n, state in self.states.items() if state.office.log == own.office.log}
            backers = peers.intersection(own.roster.voters)
            if not own.lacks and own.name in backers and len(backers) >= own.roster.majority:
                return True
        return bool(self._slow)

    def is_at_work(self) -> bool:
        """Whether one is loading or fetching a database, which takes long if that is large."""
        if self.leader is None:
            return bool(self._slow)
        others = self.leader.others
        return any(o.is_answering and (s := self.states.get(o.name)) and s.lacks for o in others)

    def have_joined(self, names: Collection[str]) -> bool:
        """Whether the running NameNodes among these have come as far as they can by themselves."""
        if self.leader is None or self._slow.intersection(names):
            return False
        roster = self.leader.roster
        sound = [name for name, state in self.states.items() if not state.disk_fault]
        wanted = [name for name in sound if name in namenode_names(roster.wanted)]
        # Votes are given only so that an odd number have them.
        has_all = len(wanted) == roster.wanted
        is_in = self.role_of if has_all else self.has_caught_up
        return all(is_in(name) for name in wanted if name in names)

    def problem_of(self, name: str) -> str:
        """What keeps a running NameNode from being a sound active one or standby, if anything."""
        own, leader = self.states.get(name), self.leader
        if own is None:
            return "it does not answer"
        if own.lacks:
            return f"{'copying a database' if leader else 'it has no metadata'}: {own.lacks}"
        if own.disk_fault or self.role_of(name):
            return own.disk_fault
        if leader is None:
            roster = own.roster
            return f"an election takes {roster.majority} of {', '.join(roster.voters)}"
        if self.has_caught_up(name):
            return "it keeps a copy, and has no vote until an odd number can vote"
        if any(other.name == name and not other.is_answering for other in leader.others):
            return f"{leader.name} cannot reach it"
        return "catching up"

    def survivor(self, name: str | None) -> NameNodeState:
        """The member to go on from without a majority: by default, that with the latest edits."""
        if self.leader:
            raise BadRequest(
                f"nothing needs forcing: a majority can be reached, and chose {self.leader.name}"
            )
        whole = [own for own in self.states.values() if not own.lacks and name in (None, own.name)]
        if not whole:
            raise NotFound(
                f"no NameNode{f' called {name}' if name else ''} is running with its metadata; "
                "`dfs admin restore FILE` goes back to a backup, or to a file in checkpoints/"
            )
        return max(whole, key=lambda own: (own.office.log, own.last))

    def advice(self) -> str:
        """What to do if no NameNode can become active, though all have been started."""
        sound = [state for state in self.states.values() if not state.lacks]
        if sound and len(sound) >= sound[0].roster.majority:
            return "so no NameNode has become active; see their logs"
        if sound:
            return (
                "so no NameNode can become active. Bring the others' folders back, or go on "
                "without them with `dfs admin failover --force`"
            )
        return (
            "so no NameNode can become active. `dfs admin restore FILE` goes back to a backup, or "
            "to a file in a NameNode's checkpoints/"
        )

    def _has_majority(self, state: NameNodeState) -> bool:
        """One that has lost its majority takes itself for the leader a little longer."""
        heard = {state.name, *(other.name for other in state.others if other.is_answering)}
        backers = heard.intersection(state.roster.voters, self.states)
        return state.role == "leader" and len(backers) >= state.roster.majority
