"""Decommissioning. A retiring node's replicas stop counting, and the monitor does the rest."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

from dfswire.coding import CODINGS
from dfswire.errors import BadRequest, DataUnavailable, TryAgain
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import CheckRetirement, Service, SetRetiring
from dfswire.text import count_of
from namenode.chunks.catalog import Catalog
from namenode.chunks.replicas import Locations
from namenode.nodes.membership import Membership, Node
from namenode.repair.monitor import Monitor
from namenode.repair.redundancy import goal_of

MOST_COUNTED = 10 * PAGE_ITEMS
"""A check is asked for again and again, and counting millions would leave no time for copying."""


@dataclass
class Decommissioner:
    """The handlers of requests that take a node out of service, and say when it may go."""

    _catalog: Catalog
    _locations: Locations
    _members: Membership
    _monitor: Monitor

    def set_retiring(self, request: SetRetiring) -> None:
        node = self._members[request.node]
        if request.retiring and not self._others(node):
            raise BadRequest(f"{node.name} is the last node; add one with `dfs cluster add`")
        if request.retiring:
            held = [fragment.chunk for fragment in self._locations.fragments_on(node.name)]
            for policy in self._catalog.codings_of(held):
                _require_placeable(policy, self._others(node), node)
        if request.retiring != (node.service != "active"):
            service: Service = "retiring" if request.retiring else "active"
            self._members.set_service(node, service, "an operator asked")
            self._monitor.recheck(self._locations.chunks_on(node.name))

    def check(self, request: CheckRetirement) -> int:
        """How many chunks still need the node. At 0 its disk may be wiped, so doubt refuses.

        While they are more than `MOST_COUNTED`, all chunks that lack a copy count, whatever for.
        """
        node = self._members[request.node]
        if node.service == "active":
            raise BadRequest(f"{node.name} is not being decommissioned")
        if self._monitor.has_backlog or not all(other.is_ready for other in self._others(node)):
            raise TryAgain("the NameNode is waiting to learn where all replicas are")
        if self._monitor.missing and not node.is_ready:
            raise DataUnavailable(
                f"some chunks are missing, and {node.name} may hold their last copy; "
                "start it, or remove the files that `dfs fsck /` names and empty the trash"
            )
        on_node = (c for c in self._monitor.exposed if self._locations.is_on(c, node.name))
        exposed = list(islice(on_node, MOST_COUNTED))
        self._require_room_for(exposed, node)
        writing = [c for c in self._catalog.unsealed() if node.name in str(c.pipeline).split()]
        if not exposed and not writing and node.service == "retiring":
            self._members.set_service(node, "retired", "no chunk needs it any more")
        return len(exposed if len(exposed) < MOST_COUNTED else self._monitor.exposed) + len(writing)

    def _others(self, node: Node) -> list[Node]:
        return [other for other in self._members if other is not node and other.counts]

    def _require_room_for(self, chunks: list[int], node: Node) -> None:
        for chunk in self._catalog.get_many(chunks[:100]).values():
            size, is_on = goal_of(chunk).piece_bytes, partial(self._locations.is_on, chunk.id)
            homes = [n for n in self._others(node) if is_on(n.name) or n.can_take(size)]
            if chunk.coding and not self._locations.holders(chunk.id):
                _require_placeable(chunk.coding, homes, node)
            elif len(homes) < chunk.replication:
                raise DataUnavailable(
                    f"{node.name} holds a chunk that needs {count_of(chunk.replication, 'node')}, "
                    f"and only {len(homes)} could hold it; `dfs cluster add` a node, or "
                    "lower the replication with `dfs setrep`"
                )


def _require_placeable(policy: str, others: list[Node], node: Node) -> None:
    if why := CODINGS[policy].why_unplaceable(other.rack for other in others):
        raise DataUnavailable(
            f"the fragments on {node.name} have nowhere to go: {why}; `dfs cluster add` a node, "
            "or turn the files back with `dfs ec unset /` and empty the trash"
        )
