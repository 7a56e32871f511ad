"""What to simulate. A scenario decides everything about a run."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal

from dfswire.cluster.settings import FORMAT_VERSION, NodeSettings, Settings
from dfswire.errors import BadRequest
from dfswire.messages.namenodes import NameNodeCount
from dfswire.text import MIB
from namenode.chunks.placement import PlacementPolicy
from namenode.consensus.elections import ElectionRules
from scheduler.policy import TaskPolicy

Safeguard = Literal[
    "rack-awareness",
    "fsync",
    "generation-stamps",
    "safe-mode",
    "atomic-commit",
    "fencing",
    "quorum",
]
FaultPlan = Literal["all", "rack-loss", "namenodes", "none", "fires", "elections"]
"""The last two are runs of a score: racks burn once the work is done, or elections are staged."""

CHUNK_BYTES = 64 * MIB
REPLICATION = 3
BUSY_S = 20
"""How long users keep starting work, and faults keep coming."""
SMALL_SHAPES = ((6, 3), (6, 2), (8, 2), (8, 4), (9, 3), (4, 2), (3, 3), (5, 1))
"""Nodes and racks. In a small cluster, faults are likeliest to meet on one chunk."""
CODED_SHAPES = ((6, 3), (7, 3), (8, 4), (9, 3))
USUAL_RACK_NODES = 40
MAX_CHUNKS_PER_NODE = 2000
"""Few enough that the survivors of any loss have room for every copy."""


@dataclass(frozen=True)
class Scenario:
    """A seed, and the options of `dfs sim`. What is left open, the seed picks."""

    seed: int
    nodes: int | None = None
    racks: int | None = None
    chunks: int | None = None
    """How many the cluster holds at the start. By default, three for each node, or one."""
    namenodes: NameNodeCount | None = None
    """By default 3. If they run by themselves, the seed picks."""
    faults: FaultPlan = "all"
    workload: Literal["mixed", "small-jobs"] = "mixed"
    without: Safeguard | None = None
    placement: Callable[[], PlacementPolicy] | None = None
    scheduling: Callable[[], TaskPolicy] | None = None
    elections: Callable[[], ElectionRules] | None = None
    is_scored: bool = False
    """Whether the policies are on their own, so that all that happens is their doing."""

    @property
    def has_only_namenodes(self) -> bool:
        return self.faults in ("namenodes", "elections")

    @property
    def has_snapshots(self) -> bool:
        """Whether someone takes and deletes snapshots of the writers' files."""
        return (self.workload, self.faults, self.seed % 10) == ("mixed", "all", 4)

    @property
    def has_coding(self) -> bool:
        """Whether someone has files erasure coded, and turned back."""
        is_aided = not self.is_scored  # No policy places fragments.
        return (self.workload, self.faults, self.seed % 10) == ("mixed", "all", 6) and is_aided

    @property
    def has_class(self) -> bool:
        """One run in ten has users too, which makes it longer."""
        is_aided = not self.is_scored  # Fair shares would start what the policy leaves waiting.
        return (self.workload, self.faults, self.seed % 10) == ("mixed", "all", 8) and is_aided

    @property
    def has_mass_trim(self) -> bool:
        """Whether, once all has healed, some files are copied to every node and trimmed again."""
        is_aided = not self.is_scored  # A scored policy picks the replicas that stay.
        return (self.workload, self.faults, self.seed % 10) == ("mixed", "all", 0) and is_aided

    def random_for(self, purpose: str) -> Random:
        return Random(f"{self.seed}: {purpose}")  # Unlike hash(), this is the same in any process.

    def shape(self) -> tuple[int, int]:
        """How many nodes, on how many racks."""
        if self.nodes:
            return self.nodes, self.racks or max(3, self.nodes // USUAL_RACK_NODES)
        if self.racks:
            return 3 * self.racks, self.racks
        if self.faults == "rack-loss":
            return SMALL_SHAPES[0]
        return self.random_for("shape").choice(CODED_SHAPES if self.has_coding else SMALL_SHAPES)

    def chunks_at_start(self) -> int:
        """A run with coding has fewer, so that conversions end while the faults still come."""
        return self.chunks or (1 if self.has_coding else 3) * self.shape()[0]

    def settings(self) -> Settings:
        changes = self.nodes, self.racks, self.chunks, self.without, self.placement, self.scheduling
        if self.elections and (any(changes) or not self.has_only_namenodes or self.namenodes == 1):
            raise BadRequest("election rules are tried on 3 to 5 NameNodes that run alone")
        if self.has_only_namenodes and any(changes):
            raise BadRequest("--faults namenodes runs the NameNodes alone, with every safeguard")
        nodes, racks = self.shape()
        if nodes < max(REPLICATION, racks):
            raise BadRequest(f"simulate at least {REPLICATION} nodes, and one for each rack")
        if self.chunks_at_start() > MAX_CHUNKS_PER_NODE * nodes:
            raise BadRequest(f"{nodes} nodes hold at most {MAX_CHUNKS_PER_NODE * nodes:,} chunks")
        if self.faults == "rack-loss" and racks < 2:
            raise BadRequest("no cluster survives the loss of its only rack")
        if self.without in ("fencing", "quorum") and self.namenodes == 1:
            raise BadRequest(f"a lone NameNode has no {self.without} to take away")
        layout = tuple(
            NodeSettings(f"r{rack + 1}n{number}", f"r{rack + 1}")
            for rack in range(racks)
            for number, _ in enumerate(range(rack, nodes, racks), start=1)
        )
        count = self.namenodes or 3
        return Settings(
            FORMAT_VERSION, "simulated", CHUNK_BYTES, REPLICATION, layout, namenodes=count
        )


class PolicyFault(Exception):
    """A mistake made by a learner's policy, which ends the run.

    It is not a `DfsError`, which a core would pass on to some client as an ordinary refusal.
    """
