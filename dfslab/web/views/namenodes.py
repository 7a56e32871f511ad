"""The NameNodes, each by its own word, so that an election shows while none is active."""

from contextlib import suppress
from typing import get_args

from dfslab.local.members import Role
from dfslab.web.views.source import HALTED, ClusterSource
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages import Message
from dfswire.messages import namenodes as raft
from dfswire.messages.namenodes import GetNameNodeState, NameNodeState


class Claim(Message, frozen=True):
    """What a NameNode says of itself. It holds no host or path, since replays get passed on."""

    role: raft.Role
    term: int
    last_index: int
    committed: int
    voters: int
    hindrance: str = ""
    """What keeps it from taking over, in a word or two."""


class NameNodeFrame(Message, frozen=True):
    name: str
    process: str
    role: Role
    """As the active one sees it, so none has a role without it."""
    claim: Claim | None = None
    """None if it does not answer."""


def namenodes_of(source: ClusterSource, has_active: bool) -> list[NameNodeFrame]:
    names = raft.namenode_names(max(get_args(raft.NameNodeCount)))
    processes = {name: process for name in names if (process := source.process(name))}
    states: dict[str, NameNodeState] = {}
    for name in processes:
        with suppress(TryAgain, NotRunning):
            states[name] = source.ask(name, GetNameNodeState())
    claims = {name: _claim_of(state) for name, state in states.items()}
    roles: dict[str, Role] = {}
    leaders = [state for state in states.values() if state.role == "leader"]
    if has_active and leaders:
        # One that is cut off takes itself for the leader of an earlier term a little longer.
        leader = max(leaders, key=lambda state: state.office)
        roles[leader.name] = "active"
        for other in leader.others:
            is_fit = other.is_caught_up and other.name in leader.roster.voters
            is_hindered = other.name in claims and claims[other.name].hindrance
            if is_fit and not is_hindered and processes.get(other.name) not in HALTED:
                roles[other.name] = "standby"
    return [NameNodeFrame(n, each, roles.get(n), claims.get(n)) for n, each in processes.items()]


def _claim_of(state: NameNodeState) -> Claim:
    voters = state.roster.voters
    hindrances = {
        "no data": bool(state.lacks),
        "bad disk": bool(state.disk_fault),
        "no vote": state.name not in voters,
    }
    hindrance = next((word for word, applies in hindrances.items() if applies), "")
    term, last_index = state.office.term, state.last.index
    return Claim(state.role, term, last_index, state.committed, len(voters), hindrance)
