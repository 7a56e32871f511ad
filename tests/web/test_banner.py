"""The banner and the rest of a frame, from a real NameNode core with no process running."""

import pytest
from msgspec.structs import replace

from dfslab.web.views.frames import take_frame
from dfslab.web.views.namenodes import Claim, NameNodeFrame
from dfslab.web.views.verdict import verdict_on, without_active
from dfswire.errors import NotRunning
from dfswire.messages.admin import ClusterReport, NodeReport, SafeMode, SetRetiring
from dfswire.messages.namenodes import (
    NameNodeState,
    Office,
    Position,
    Roster,
    Seat,
    Standing,
    namenode_names,
)
from dfswire.messages.nodes import DiskState
from tests.namenode.cluster import CHUNK, SIX_NODES, SteppedCluster

NINE_NODES = f"{SIX_NODES} r1n3 r2n3 r3n3"


def report(liveness="live", safe_mode=None, missing=0, exposed=0, unjudged=0, orders=0):
    node = NodeReport("r1n1", "r1", "", "", 1, liveness, "active", True, 0, DiskState())
    return ClusterReport([node], safe_mode, 5, missing, exposed + unjudged, 0, 0, orders, exposed)


@pytest.mark.parametrize(
    ("found", "halted", "tone", "headline"),
    [
        (report(), [], "good", "The data is safe"),
        (report(unjudged=5), [], "good", "The data is safe"),
        (report(unjudged=5000), [], "warn", "Checking the data"),
        (report(), ["r1n1"], "warn", "The data may be at risk"),
        (report("stale"), [], "warn", "The data may be at risk"),
        (report("dead", unjudged=5), [], "warn", "Checking the data"),
        (report("dead", exposed=1), [], "warn", "The data is at risk"),
        (report("dead", exposed=1, orders=1), [], "warn", "Healing the data"),
        (report("dead", missing=1, exposed=1), [], "bad", "Some data cannot be read"),
        (report("dead"), ["r1n1"], "good", "The data is safe"),
        (report(safe_mode=SafeMode("starting", "")), [], "warn", "The NameNode is starting"),
        (
            report(safe_mode=SafeMode("manual", ""), missing=1),
            [],
            "bad",
            "Some data cannot be read, and the cluster is read-only",
        ),
    ],
)
def test_the_banner(found, halted, tone, headline):
    verdict = verdict_on(found, halted)
    assert (verdict.tone, verdict.headline) == (tone, headline)


@pytest.mark.parametrize(
    ("processes", "headline"),
    [
        (["running"], "The NameNode is lost"),
        (["stopped", "paused", "stopped"], "The NameNode is lost"),
        (["stopped", "paused", "running"], "The NameNodes have no majority"),
        (["stopped", "elsewhere", "running"], "No NameNode is active"),
    ],
)
def test_the_banner_when_no_namenode_answers(processes, headline):
    namenodes = [NameNodeFrame(f"nn{n}", process, None) for n, process in enumerate(processes, 1)]
    assert without_active(processes[-1], namenodes).headline == headline


def test_the_banner_tells_how_far_an_election_has_come():
    claims = {"nn1": ("leader", 3), "nn2": ("candidate", 4), "nn3": ("follower", 4)}
    members = [NameNodeFrame(n, "running", None, Claim(*c, 9, 9, 3)) for n, c in claims.items()]
    assert "Standing for election in term 4: nn2." in without_active("running", members).detail


class Watched(SteppedCluster):
    """A `ClusterSource` with a file of 12 chunks. `nn1` leads, and the others agree."""

    def __init__(self, nodes=SIX_NODES, namenodes=1, chunks=12):
        super().__init__(nodes)
        self.stopped, self.seats = set(), namenode_names(namenodes)
        if chunks:
            self.put("/f", chunks * CHUNK)

    def frame(self):
        return take_frame(_Source(self))

    def banner(self):
        verdict = self.frame().verdict
        return f"{verdict.tone}: {verdict.headline}. {verdict.detail}"

    def counts(self):
        return {
            node.name: node.disk and (node.disk.replicas, node.disk.used_bytes)
            for node in self.frame().nodes
        }

    def true_counts(self):
        return {n.name: (len(n.disk.files), n.inventory.used_bytes) for n in self.nodes.values()}


class _Source:
    def __init__(self, cluster):
        self._cluster = cluster

    def ask(self, daemon, request):
        cluster = self._cluster
        if daemon in cluster.stopped:
            raise NotRunning(daemon)
        if daemon not in cluster.seats:
            return cluster.ask(request) if daemon == "namenode" else {}
        roster = Roster(tuple(Seat(name, votes=True) for name in cluster.seats))
        others = [Standing(name, True, True, 7) for name in cluster.seats[1:]]
        role = "leader" if daemon == "nn1" else "follower"
        last = Position(2, 7)
        return NameNodeState(daemon, role, Office(1, 2), "nn1", last, 7, roster, "", "", others)

    def process(self, daemon):
        is_known = daemon in (*self._cluster.seats, "namenode", "scheduler")
        return "stopped" if daemon in self._cluster.stopped else "running" * is_known

    def settings(self):
        return self._cluster.settings

    def now(self):
        return 0


def test_every_copy_on_one_rack_is_a_warning_until_another_rack_returns():
    cluster = Watched(NINE_NODES)
    cluster.kill("r1n1", "r1n2", "r1n3")
    cluster.settle()
    assert cluster.banner().startswith("good: The data is safe")
    cluster.kill("r2n1", "r2n2", "r2n3")
    cluster.settle()
    assert cluster.banner().startswith(
        "warn: The data is at risk. Every copy is on one rack for 12 of 12 chunks."
    )
    cluster.revive("r1n1")
    cluster.settle()
    assert cluster.banner().startswith("good: The data is safe")


def test_so_it_is_when_the_other_rack_is_alive_but_full():
    cluster = Watched("r1n1 r1n2 r1n3 r2n1", chunks=0)
    cluster["r2n1"].disk_claims = {"free_bytes": 0}
    cluster.run(1)
    cluster.put("/f")
    cluster.settle()
    assert "on one rack for 1 of 1 chunk" in cluster.banner() and "Full: r2n1" in cluster.banner()


def test_a_cluster_that_was_built_as_one_rack_is_safe():
    cluster = Watched("r1n1 r1n2 r1n3")
    cluster.settle()
    assert cluster.report().one_rack_chunks == 12 and cluster.banner().startswith("good")


@pytest.mark.parametrize(
    ("nodes", "dead", "headline"),
    [
        (SIX_NODES, SIX_NODES, "Too few nodes"),
        (SIX_NODES, "r1n1 r1n2 r2n1 r3n1", "Too few nodes"),
        (NINE_NODES, "r1n1 r1n2 r1n3 r2n1 r2n2 r2n3", "One rack is left"),
    ],
)
def test_an_empty_cluster_is_not_ready_if_new_data_would_be_at_risk(nodes, dead, headline):
    cluster = Watched(nodes, chunks=0)
    assert cluster.banner().startswith("good: Ready for data")
    cluster.kill(*dead.split())
    assert cluster.banner().startswith(f"warn: {headline}")


@pytest.mark.parametrize(
    ("claim", "headline"),
    [({"fault": "I/O error"}, "A disk is failing"), ({"free_bytes": 0}, "A disk is full")],
)
def test_a_disk_that_takes_nothing_is_a_warning(claim, headline):
    cluster = Watched()
    cluster["r2n1"].disk_claims = claim
    cluster.settle()
    assert cluster.banner().startswith(f"warn: {headline}") and "r2n1" in cluster.banner()


def test_a_node_that_is_half_way_through_its_report_is_a_warning():
    found = report()
    found = replace(found, nodes=[replace(found.nodes[0], reported=False)])
    assert verdict_on(found, []).headline == "Checking the data"


def test_a_retired_node_may_fall_silent():
    found = report()
    retired = replace(found.nodes[0], name="r2n1", rack="r2", liveness="stale", service="retired")
    found = replace(found, nodes=[*found.nodes, retired], one_rack_chunks=5)
    assert verdict_on(found, ["r2n1"]).tone == "good"


def test_a_node_that_is_leaving_takes_no_new_copy():
    cluster = Watched("r1n1 r2n1 r3n1", chunks=0)
    cluster.ask(SetRetiring("r3n1", True))
    assert "asks for 3 copies, and 2 nodes can take one" in cluster.banner()


def test_a_lost_scheduler_is_told_whatever_befalls_the_data():
    cluster = Watched()
    cluster.settle()
    cluster.stopped.add("scheduler")
    assert cluster.banner().startswith("warn: No job can run")
    cluster.kill(*SIX_NODES.split())
    assert cluster.banner().startswith("bad: Some data") and "No scheduler" in cluster.banner()


@pytest.mark.parametrize(
    ("namenodes", "stopped", "banner"),
    [
        (1, "", "good"),
        (3, "", "good"),
        (3, "nn3", "warn: No NameNode to spare. Not standing by: nn3."),
        (5, "nn3", "good"),
        (5, "nn2 nn3", "warn: No NameNode to spare"),
    ],
)
def test_namenodes_need_a_spare_if_they_were_given_one(namenodes, stopped, banner):
    cluster = Watched(namenodes=namenodes, chunks=0)
    cluster.stopped.update(stopped.split())
    assert cluster.banner().startswith(banner)


def test_a_node_that_dies_before_its_next_heartbeat_shows_what_it_holds():
    cluster = Watched()
    cluster.silence("r1n1", "r1n2")
    assert cluster.counts() == cluster.true_counts()
    cluster.kill("r1n1", "r1n2")
    cluster.settle()
    assert cluster.counts() == cluster.true_counts() and cluster.counts()["r1n1"][0] > 0


def test_a_replica_that_is_reported_before_its_receipt_counts_once():
    cluster = Watched(chunks=0)
    write = cluster.begin("/f")
    pipeline = write.place(100)
    for node in pipeline.nodes:
        cluster[node.name].store(pipeline.replica, 100)
    cluster.run(1)
    write.seal(pipeline, 100)
    assert cluster.counts() == cluster.true_counts()


def test_what_a_node_holds_is_not_known_until_it_says():
    cluster = Watched()
    cluster.settle()
    cluster.silence("r1n1")
    cluster.restart()
    cluster.run(1)
    assert cluster.counts() == cluster.true_counts() | {"r1n1": None}
    cluster["r2n1"].wipe()
    cluster["r2n1"].exchange()  # It registers.
    assert cluster.counts()["r2n1"] is None
    cluster["r2n1"].beat()
    assert cluster.counts()["r2n1"] == (0, 0)
