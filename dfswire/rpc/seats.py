"""A machine's side of a seat among the NameNodes: saying where it is, and leaving once it is lost.

The active NameNode gives the seats out, by the rules in `namenode/consensus/roster.py`.
"""

import asyncio
import logging
import signal
from contextlib import closing, suppress

from dfswire.cluster.home import NAMENODE, WEB, ClusterHome, kind_of
from dfswire.errors import DfsError
from dfswire.messages.namenodes import TakeSeat
from dfswire.rpc.client import Caller

log = logging.getLogger(__name__)


def offer_machine(
    home: ClusterHome, ports: tuple[int, ...], is_new: bool = False, retry_s: float = 0
) -> None:
    """Afterwards `home` knows whether this machine has a seat."""
    assert home.addresses and home.machine_name is not None
    request = TakeSeat(home.machine_name, home.host(), ports, is_new, home.settings.namenodes)
    with closing(Caller(home)) as caller:
        home.addresses.learn(caller.ask(NAMENODE, request, retry_s=retry_s))


def why_unseated(home: ClusterHome, daemon: str) -> str:
    """Why a master no longer belongs on this machine."""
    if daemon == WEB:
        return "This machine has lost its seat among the NameNodes, and `web` runs beside those"
    if urls := home.urls_at_seats(daemon):
        return f"This machine was away, and {daemon}'s place has gone to the one at {urls[0]}"
    return f"The cluster no longer has a place for {daemon}"


async def keep_seat(home: ClusterHome, daemon: str) -> None:
    """Run beside a master. Two of one name must not both serve, so it stops one that is replaced.

    The machine may have come back on a new address, so a NameNode first says where it is.
    """
    has_to_tell = kind_of(daemon) == NAMENODE
    while daemon in home.processes():
        if has_to_tell:
            with suppress(DfsError):
                await asyncio.to_thread(offer_machine, home, (home.port_of(daemon),))
                has_to_tell = False
        await asyncio.sleep(home.timers.election_s / 4)
    log.critical("%s", why_unseated(home, daemon))
    signal.raise_signal(signal.SIGTERM)
