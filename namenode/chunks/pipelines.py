"""Choosing the nodes for a write, and judging whether they are enough to call the data safe."""

from random import Random

from dfswire.errors import DataUnavailable, TryAgain
from dfswire.text import count_of
from namenode.chunks.placement import Candidate, Choice, PlacementPolicy
from namenode.nodes.membership import Membership, Node

SAFE_COPIES = 2
"""A write is acknowledged on no fewer nodes, and racks, than this, where the cluster has them."""


class PipelinePlanner:
    def __init__(self, members: Membership, policy: PlacementPolicy, random: Random) -> None:
        self._members = members
        self._policy = policy
        self._random = random

    def plan(
        self, size: int, replication: int, writer: str, suspects: tuple[str, ...]
    ) -> list[Choice]:
        active = [node for node in self._members if node.service == "active"]
        hopeful = [node for node in active if node.counts and not node.lacks_room(size)]
        ready = [node for node in hopeful if node.is_ready]
        nodes_needed = max(1, min(SAFE_COPIES, replication, len(active)))
        racks_needed = min(nodes_needed, len({node.rack for node in hopeful}))
        if len(hopeful) < nodes_needed:
            raise DataUnavailable(_shortage(active, size, nodes_needed, 1))
        # The writer's suspects are used only if it cannot be done without them, oldest first.
        suspects = tuple(name for name in dict.fromkeys(suspects) if self._members.get(name))
        for forgiven in range(len(suspects) + 1):
            usable = [node for node in ready if node.name not in suspects[forgiven:]]
            if len(usable) >= nodes_needed and len({node.rack for node in usable}) >= racks_needed:
                return choose_pipeline(self._policy, usable, replication, writer, self._random)
        raise TryAgain(_shortage(active, size, nodes_needed, racks_needed))


def choose_pipeline(
    policy: PlacementPolicy, usable: list[Node], replication: int, writer: str, random: Random
) -> list[Choice]:
    candidates: list[Candidate] = list(usable)
    chosen: list[Choice] = []
    while candidates and len(chosen) < replication:
        chosen.append(policy.choose(candidates, [c.node for c in chosen], writer, random))
        candidates.remove(chosen[-1].node)
    return chosen


def _shortage(active: list[Node], size: int, nodes_needed: int, racks_needed: int) -> str:
    need = count_of(nodes_needed, "node") + (f" on {racks_needed} racks" * (racks_needed > 1))
    obstacles = [f"{node.name} {why}" for node in active if (why := node.why_unusable(size))]
    causes = ", ".join(obstacles) or "no chunkserver has joined"
    return f"a safe write needs {need}, but {causes}; see `dfs cluster status`"
