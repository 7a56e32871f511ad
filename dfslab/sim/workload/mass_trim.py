"""An operator who has files copied to every node and then trimmed, and who looks at the spread."""

from collections.abc import Awaitable, Callable
from itertools import product

from dfslab.sim.checks.ledger import Violation
from dfslab.sim.hosts.client import Client
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.scenario import CHUNK_BYTES
from dfswire.limits import MAX_REPLICATION
from dfswire.messages.chunks import ReplicaId, chunk_name
from dfswire.messages.files import SetReplication
from dfswire.text import format_size

FILES = 4
LONGEST_PAUSE_S = 2
"""About what a trim takes, so that one file's is chosen at any stage of the last one's."""


async def copy_everywhere_and_trim(
    cluster: Cluster, healing: Callable[[], Awaitable[None]]
) -> None:
    """Call when the cluster has healed, and no fault is to come."""
    site, ledger, paths = cluster.site, cluster.ledger, cluster.inputs[:FILES]
    client, random = Client(site, "operator"), site.random_for("mass trim")
    running = sum(machine.server is not None for machine in cluster.machines.values())
    if not 2 < running <= MAX_REPLICATION:
        return
    for copies in (running, 2):
        for path in paths:
            ledger.set_replication(path, copies)
            await client.ask(SetReplication(path, copies))
            await site.timeline.sleep(random.uniform(0, LONGEST_PAUSE_S))
        await healing()
    for path in paths:
        for replica in ledger.files[path].replicas:
            _check_spread(cluster, replica)


def _check_spread(cluster: Cluster, replica: ReplicaId) -> None:
    """Every node had a copy, and within a rack the rule about racks favours none of them."""
    running = [machine for machine in cluster.machines.values() if machine.server]
    used = {m.name: sum(file.size for file in m.disk.files.values()) for m in running}
    keepers = [machine for machine in running if replica in machine.disk.files]
    for keeper, other in product(keepers, running):
        could_have_kept = other not in keepers and other.rack == keeper.rack
        if could_have_kept and used[keeper.name] > used[other.name] + CHUNK_BYTES:
            text = (
                f"chunk {chunk_name(replica.chunk)} stayed on {keeper.name}, which holds "
                f"{format_size(used[keeper.name])}, and was deleted from {other.name}, which holds "
                f"{format_size(used[other.name])}"
            )
            raise Violation("uneven", text, replica.chunk)
