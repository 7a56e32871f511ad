"""Whether enough of a cluster's masters run for a command to be worth starting."""

from collections.abc import Collection
from contextlib import closing, suppress

from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.errors import DfsError, NotRunning, TryAgain
from dfswire.messages.admin import PING
from dfswire.messages.namenodes import GetNameNodeState, IsActive
from dfswire.rpc.client import Caller, pauses


def require_running(cluster: ClusterHome, daemon: str) -> None:
    """Fail now, not after retries, unless enough daemons of this kind run for one to be active.

    While other daemons run, these may just be restarting, and get a moment.
    """
    names = cluster.names_for(daemon)
    needed = len(names) // 2 + 1 if daemon == NAMENODE else 1
    if len(cluster.own_seats()) < len(cluster.seats()):  # Some are on other machines.
        _require_reachable(cluster, daemon, needed)
        return
    for _ in pauses(cluster.timers.stale_s):
        stopped = [name for name in names if not cluster.find(name)]
        if len(names) - len(stopped) >= needed or _needs_no_other(cluster, set(names) - {*stopped}):
            return
        if cluster.is_down():
            break
    if stopped == names:
        raise cluster.not_running(daemon)
    raise NotRunning(
        f"no NameNode can be active, since that takes {needed} of {len(names)} and "
        f"{', '.join(stopped)} are not running; start them with `dfs cluster start namenode`"
    )


def _require_reachable(cluster: ClusterHome, kind: str, needed: int) -> None:
    """If enough of them answer, one will soon be active, and the command can wait for that."""
    patience_s = cluster.timers.stale_s
    with closing(Caller(cluster)) as caller:
        try:
            caller.ask(kind, PING, retry_s=patience_s, timeout_s=patience_s)
        except (TryAgain, NotRunning) as error:
            for name in cluster.names_for(kind):
                with suppress(DfsError):
                    caller.ask(name, IsActive(), retry_s=0, timeout_s=cluster.timers.election_s)
                    needed -= 1
            if needed > 0:
                places = ", ".join(f"{seat.host}:{seat.port}" for seat in cluster.seats())
                raise NotRunning(
                    f"{error}; are the NameNodes' machines up, and their ports open ({places})? "
                    "If they have moved, join again with a new join file"
                ) from None


def _needs_no_other(cluster: ClusterHome, namenodes: Collection[str]) -> bool:
    """Whether these are a majority after all, as while the others have yet to get their votes."""
    with closing(Caller(cluster)) as caller, suppress(TryAgain, NotRunning):
        for name in namenodes:
            state = caller.ask(
                name, GetNameNodeState(), retry_s=0, timeout_s=cluster.timers.stale_s
            )
            if len({*state.roster.voters} & {*namenodes}) >= state.roster.majority:
                return True
    return False
