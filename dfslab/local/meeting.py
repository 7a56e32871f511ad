"""Waiting for started daemons to find one another, and for the NameNodes to change in number."""

import time
from collections.abc import Collection, Iterator
from contextlib import closing

from dfslab.local.launch import START_TIMEOUT_S
from dfslab.local.members import Survey, is_paused
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages.admin import PING, GetReport
from dfswire.messages.namenodes import NameNodeCount, SetNameNodes, namenode_names
from dfswire.rpc.client import Caller, pauses
from dfswire.rpc.readiness import require_running

ELECTIONS_WAITED_FOR = 15
"""Sound NameNodes need one or two. The rest is for a busy machine."""


def await_meeting(home: ClusterHome, started: Collection[str]) -> Survey:
    """Wait until the daemons that can talk have found one another. Any may die meanwhile.

    Returns how the NameNodes stand. If none is active, waiting longer would not help.
    """
    if not home.namenodes():
        require_running(home, NAMENODE)
    with closing(Caller(home)) as caller:
        for survey, is_stuck in _surveys(home):
            if survey.leader is None:
                if is_stuck or not survey.can_elect():
                    return survey
            elif _have_met(caller) and (
                is_stuck or (survey.have_joined(started) and not _awaits_scheduler(caller, started))
            ):
                return survey
    raise TryAgain("the daemons are running but have not found one another; see their logs")


def await_roster(home: ClusterHome, count: NameNodeCount) -> None:
    """Have the NameNodes be just so many, all with a vote, and wait until that is committed."""
    names, first_seen = namenode_names(count), None
    with closing(Caller(home)) as caller:
        caller.ask(NAMENODE, SetNameNodes(count))
    for survey, is_stuck in _surveys(home):
        leader = survey.leader
        if leader and leader.roster.voters == names == [s.name for s in leader.roster.seats]:
            if first_seen is None or first_seen.office != leader.office:
                first_seen = leader
            if leader.committed >= first_seen.last.index:
                return
        elif is_stuck:
            break
    raise TryAgain(
        f"the NameNodes have not become {count}; see `dfs cluster status`, and then run this again"
    )


def _surveys(home: ClusterHome) -> Iterator[tuple[Survey, bool]]:
    """One after another, each with whether it is long since anything came of waiting."""
    patience_s = ELECTIONS_WAITED_FOR * home.timers.election_s
    stuck_at_s, has_leader = 0.0, None
    for _ in pauses(START_TIMEOUT_S):
        survey, had_leader = Survey(home), has_leader
        has_leader = survey.leader is not None
        if has_leader != had_leader or survey.is_at_work():
            stuck_at_s = time.monotonic() + patience_s
        yield survey, time.monotonic() >= stuck_at_s


def _have_met(caller: Caller) -> bool:
    home = caller.home
    here = {
        (node.name, presence.url)
        for node in home.settings.nodes
        if (presence := home.find(node.name)) and not is_paused(home, node.name)
    }
    try:
        nodes = caller.ask(NAMENODE, GetReport(), retry_s=0).nodes
    except (TryAgain, NotRunning):
        return False
    ready = {(node.name, node.url) for node in nodes if node.reported and node.liveness == "live"}
    return here <= ready


def _awaits_scheduler(caller: Caller, started: Collection[str]) -> bool:
    """Whether one was started, and none is active yet. On a full disk, none can be chosen."""
    try:
        if any(name in started for name in caller.home.names_for(SCHEDULER)):
            caller.ask(SCHEDULER, PING, retry_s=0)
    except (TryAgain, NotRunning) as error:
        return isinstance(error, TryAgain)
    return False
