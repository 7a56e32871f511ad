"""Erasure coding in the cores: conversion both ways, repair, and what must not be deleted."""

from collections import Counter
from operator import attrgetter

import pytest

from dfswire import paths
from dfswire.errors import BadRequest, DataUnavailable, PermissionDenied
from dfswire.events import CopyOrdered, ReplicaLost
from dfswire.messages import admin, files
from dfswire.messages.coding import CheckCoding, SetCoding
from dfswire.messages.nodes import CopyChunk, DeleteReplica, VerifyReplica
from dfswire.messages.snapshots import CreateSnapshot
from dfswire.text import MIB
from namenode.chunks import placement
from namenode.namespace import codings
from namenode.repair import replicator
from tests.namenode.cluster import SIX_NODES

NINE_NODES = f"{SIX_NODES} r1n3 r2n3 r3n3"


def put(cluster, path, size=MIB, mode="create"):
    return cluster.put(path, size, mode, chunk_size=MIB)


def coded(cluster, path="/f", policy="rs-4-2"):
    replica = put(cluster, path)
    cluster.ask(SetCoding(path, policy))
    cluster.settle()
    assert_coded(cluster, replica, policy)
    return replica


def pieces(cluster, replica):
    return [each for each in cluster.sound_pieces(replica) if not cluster[each[1]].silent]


def forms(cluster, replica):
    return Counter(piece.policy for piece, _, _ in pieces(cluster, replica))


def assert_coded(cluster, replica, policy="rs-4-2"):
    names, nodes, racks = zip(*pieces(cluster, replica), strict=True)
    k, m = map(int, policy.split("-")[1:])
    assert forms(cluster, replica) == {policy: k + m}
    assert len(set(names)) == len(set(nodes)) == k + m and max(Counter(racks).values()) <= m


def test_a_file_is_coded_recoded_and_turned_back(cluster):
    small = cluster.put("/small", MIB - 1, chunk_size=MIB)
    replica = put(cluster, "/f")
    assert cluster.ask(SetCoding("/")) == "rs-4-2"
    assert not cluster.ask(CheckCoding("/f")).is_done
    cluster.settle()
    assert_coded(cluster, replica)
    assert forms(cluster, small) == {"": 3} and cluster.ask(CheckCoding("/f")).is_done
    [chunk] = cluster.chunks("/f")
    assert [holder.fragment.index for holder in chunk.fragments] == list(range(6))
    assert chunk.is_readable({"r1n1", "r1n2"}) and not chunk.is_readable({"r1n1", "r1n2", "r2n1"})
    cluster.ask(SetCoding("/f", "rs-3-2"))
    cluster.settle()
    assert_coded(cluster, replica, "rs-3-2")
    cluster.ask(SetCoding("/f", ""))
    cluster.settle()
    assert forms(cluster, replica) == {"": 3} and len(cluster.racks(replica)) > 1
    cluster.ask(SetCoding("/f"))
    cluster.settle()
    cluster.ask(files.Remove("/f", skip_trash=True))
    cluster.settle()
    assert cluster.all_replicas() == {small}


def test_a_node_that_is_always_chosen_last_does_not_get_only_parity(make_cluster, monkeypatch):
    """Reads use data fragments, so they would pass it by. The fullest node tends to be last."""
    monkeypatch.setattr(
        placement, "_lighter_of_two", lambda nodes, _: min(nodes, key=attrgetter("name"))
    )
    cluster = make_cluster()
    put(cluster, "/f", 6 * MIB)
    cluster.ask(SetCoding("/f"))
    cluster.settle()
    holders = (holder for chunk in cluster.chunks("/f") for holder in chunk.fragments)
    assert len({holder.node.name for holder in holders if holder.fragment.index < 4}) == 6


def test_a_policy_that_cannot_be_placed_is_refused_with_what_it_needs(make_cluster):
    with pytest.raises(BadRequest, match="rs-6-3 needs 9 nodes on 3 racks"):
        make_cluster().ask(SetCoding("/", "rs-6-3"))
    with pytest.raises(BadRequest, match="rs-3-2 needs 5 nodes on 3 racks"):
        make_cluster("r1n1 r1n2 r1n3 r2n1 r2n2 r2n3").ask(SetCoding("/"))
    assert make_cluster(NINE_NODES).ask(SetCoding("/")) == "rs-6-3"


@pytest.mark.parametrize("stalled", [CopyChunk, VerifyReplica])
def test_replicas_stay_until_the_last_fragment_is_built_and_verified(cluster, stalled):
    replica = put(cluster, "/f")
    cluster["r2n2"].stalled = stalled
    cluster.ask(SetCoding("/f"))
    cluster.run(8)
    assert forms(cluster, replica)["rs-4-2"] >= 5 and not cluster.orders(DeleteReplica)
    cluster["r2n2"].stalled = ()
    cluster.settle()
    assert_coded(cluster, replica)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("after_s", range(1, 7))
def test_a_change_of_mind_at_any_moment_leaves_one_scheme_whole(cluster, after_s, restarts):
    replica = put(cluster, "/f")
    for coding in ("rs-4-2", "", "rs-4-2", ""):
        cluster.ask(SetCoding("/f", coding))
        if restarts:
            cluster.restart()
        for _ in range(after_s):
            cluster.run(1)
            assert forms(cluster, replica)[""] == 3 or forms(cluster, replica)["rs-4-2"] == 6
    cluster.settle()
    assert forms(cluster, replica) == {"": 3}


def test_replicas_are_kept_up_while_a_conversion_is_held_up(cluster):
    replica = put(cluster, "/f")
    cluster.ask(SetCoding("/f"))
    cluster.kill(victim := cluster.on_disk(replica)[0])
    cluster.settle()
    assert forms(cluster, replica) == {"": 3, "rs-4-2": 5} and not cluster.report().exposed_chunks
    assert "needs 6 nodes" in cluster.ask(CheckCoding("/f")).obstacle
    cluster.revive(victim)
    cluster.settle()
    assert_coded(cluster, replica)


def test_a_rotten_fragment_is_rebuilt_in_place(make_cluster):
    cluster = make_cluster(NINE_NODES)
    before = pieces(cluster, replica := coded(cluster))
    for fragment, node, _ in before[:2]:
        cluster[node].disk.rot(fragment)
        cluster[node].scrub()
    cluster.settle()
    assert pieces(cluster, replica) == before and not cluster.report().damaged_replicas
    assert "in place" in cluster.events(CopyOrdered)[-1].reason


def test_a_lost_fragment_is_told_by_its_index(cluster):
    fragment, node, _ = pieces(cluster, replica := coded(cluster))[2]
    cluster[node].wipe()
    cluster.settle()
    assert cluster.events(ReplicaLost) == [ReplicaLost(replica.chunk, node, fragment.index)]


def test_with_no_spare_node_a_chunk_stays_degraded_and_no_node_may_retire(cluster):
    replica = coded(cluster)
    with pytest.raises(DataUnavailable, match="nowhere to go"):
        cluster.ask(admin.SetRetiring("r1n1", True))
    cluster.kill("r1n1", "r1n2")
    report = cluster.report()
    assert (report.degraded_chunks, report.missing_chunks, report.pending_orders) == (1, 0, 0)
    cluster.add("r2n3")  # Its rack has two already.
    cluster.settle()
    assert forms(cluster, replica) == {"rs-4-2": 4}
    cluster.add("r4n1"), cluster.add("r4n2")
    cluster.settle()
    assert_coded(cluster, replica)
    cluster.revive("r1n1", "r1n2")
    cluster.settle()
    assert_coded(cluster, replica)
    assert cluster.report().degraded_chunks == 0


def test_too_few_fragments_are_missing_and_all_are_kept(cluster):
    replica = coded(cluster)
    cluster.kill("r1n1", "r1n2", "r2n1")
    cluster.ask(SetCoding("/f", ""))
    cluster.settle()
    assert cluster.report().missing_chunks == 1 and forms(cluster, replica) == {"rs-4-2": 3}
    assert "too little" in cluster.ask(CheckCoding("/f")).obstacle


def test_fragments_leave_a_retiring_node_and_are_balanced(cluster):
    replicas = [coded(cluster, f"/f{number}") for number in range(6)]
    cluster.add("r1n3")
    cluster.run(2)
    assert set(cluster.ask(admin.Balance(0.1))) == {MIB // 4}
    cluster.settle()
    assert len(cluster["r1n3"].disk.files) >= 2
    for replica in replicas:
        assert_coded(cluster, replica)
    cluster.ask(admin.SetRetiring("r1n1", True))
    cluster.tick()
    assert cluster.ask(admin.CheckRetirement("r1n1")) > 0
    cluster.settle()
    assert cluster.ask(admin.CheckRetirement("r1n1")) == 0
    cluster.silence("r1n1")
    for replica in replicas:
        assert_coded(cluster, replica)


def test_metadata_from_before_the_conversion_reads_the_fragments(cluster):
    replica = coded(cluster)
    cluster.db.execute(
        "UPDATE chunks SET coding = ''; UPDATE inodes SET coding = ''; COMMIT; BEGIN"
    )
    cluster.restart()
    cluster.settle()
    assert forms(cluster, replica) == {"": 3}


def test_unknown_fragments_become_a_whole_file_in_lost_and_found(cluster):
    replica = coded(cluster)
    cluster.db.execute(
        """DELETE FROM chunks; DELETE FROM extents; DELETE FROM issued_ids;
           DELETE FROM inodes WHERE name = 'f'; COMMIT; BEGIN"""
    )
    cluster.restart()
    cluster.run(2)
    assert cluster.ask(admin.LeaveSafeMode()) == 1
    cluster.settle()
    [found] = cluster.ask(files.ListFolder("/lost+found"))
    assert found.size == MIB and forms(cluster, replica) == {"": 3}


def test_what_arrives_in_a_coded_folder_is_coded(cluster):
    cluster.ask(files.MakeFolder("/cold", "ann"))
    cluster.ask(SetCoding("/cold"))
    arrivals = [put(cluster, path) for path in ("/cold/new/deep", "/file", "/folder/in/side")]
    cluster.ask(files.Rename("/file", "/cold/file"))
    cluster.ask(files.Rename("/folder", "/cold/folder"))
    cluster.ask(CreateSnapshot("/cold", "before"))
    arrivals.append(put(cluster, "/cold/file", mode="append"))
    outside = put(cluster, "/outside")
    cluster.settle()
    for replica in arrivals:
        assert_coded(cluster, replica)
    assert forms(cluster, outside) == {"": 3}
    assert cluster.chunks("/cold/.snapshot/before/folder/in/side")[0].is_readable()


def test_a_folder_is_walked_in_pages_through_a_restart_and_the_last_word_stands(
    cluster, monkeypatch
):
    monkeypatch.setattr(codings, "PAGE_ITEMS", 3)
    for name in "bcdefghi":
        cluster.put(f"/d/{name}")
    cluster.ask(SetCoding("/d"))
    assert cluster.core.tick()
    assert cluster.ask(files.Stat("/d/b")).coding and not cluster.ask(files.Stat("/d/h")).coding
    cluster.ask(SetCoding("/d/h", ""))
    cluster.ask(files.Rename("/d/i", "/d/a"))
    assert not cluster.ask(CheckCoding("/d")).is_done
    cluster.restart()
    cluster.settle()
    assert [s.name for s in cluster.ask(files.ListFolder("/d")) if not s.coding] == ["h"]
    assert cluster.ask(CheckCoding("/d")).is_done


def test_a_user_codes_only_their_own_files(cluster):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    home = paths.home_folder("ada")
    ada.ask(files.SetAttributes(home, mode=0o777))
    put(ada, f"{home}/hers"), put(bob, f"{home}/his")
    for path in (home, f"{home}/hers"):
        with pytest.raises(PermissionDenied):
            bob.ask(SetCoding(path))
    charged = ada.ask(files.GetQuota(home)).used
    ada.ask(SetCoding(home))
    cluster.settle()
    assert ada.ask(files.GetQuota(home)).used == charged
    put(bob, f"{home}/later")
    assert [s.name for s in ada.ask(files.ListFolder(home)) if s.coding] == ["hers"]


def test_chunks_are_converted_one_after_another_so_that_little_spare_room_is_needed(
    cluster, monkeypatch
):
    monkeypatch.setattr(replicator, "MAX_BACKLOG_CHUNKS", 2)
    for number in range(12):
        put(cluster, f"/f{number}")
    cluster.ask(SetCoding("/"))
    cluster.settle()
    first = [event.chunk for event in cluster.events(CopyOrdered)[:12]]
    assert list(Counter(first).values()) == [6, 6]


def test_a_dead_node_may_retire_once_its_fragments_are_not_wanted(cluster):
    coded(cluster)
    cluster.kill("r1n1")
    cluster.ask(SetCoding("/f", ""))
    cluster.settle()
    cluster.ask(admin.SetRetiring("r1n1", True))
    cluster.settle()
    assert cluster.ask(admin.CheckRetirement("r1n1")) == 0


@pytest.mark.parametrize("skip_trash", [False, True])
def test_a_folders_coding_reaches_what_only_its_snapshots_keep(cluster, monkeypatch, skip_trash):
    monkeypatch.setattr(codings, "PAGE_ITEMS", 2)
    *removed, moved = (put(cluster, path) for path in ("/d/a", "/d/sub/b", "/d/c", "/d/moved"))
    cluster.ask(CreateSnapshot("/d", "old"))
    cluster.ask(files.Rename("/d/moved", "/moved"))
    for path in ("/d/a", "/d/sub", "/d/c"):
        cluster.ask(files.Remove(path, recursive=True, skip_trash=skip_trash))
    cluster.ask(SetCoding("/d"))
    cluster.settle()
    for replica in removed:
        assert_coded(cluster, replica)
    assert (
        forms(cluster, moved) == {"": 3}
        and not cluster.ask(files.Stat("/d/.snapshot/old/a")).coding
    )
    cluster.ask(SetCoding("/", ""))
    cluster.settle()
    assert [forms(cluster, replica) for replica in removed] == [{"": 3}] * 3
    cluster.ask(admin.SetRetiring("r1n1", True))


@pytest.mark.parametrize("last_word", ["", "rs-3-2"])
def test_what_arrives_ahead_of_a_walk_does_not_keep_the_old_coding(cluster, last_word):
    cluster.put("/d/sub/old")
    cluster.ask(SetCoding("/d"))
    cluster.settle()
    cluster.ask(SetCoding("/d", last_word))
    put(cluster, "/d/sub/new")
    cluster.settle()
    assert cluster.ask(files.Stat("/d/sub/new")).coding == last_word


def test_fragments_never_take_more_than_a_quota_is_charged(cluster):
    ada, home = cluster.add_user("ada"), paths.home_folder("ada")
    replica = ada.put(path := f"{home}/f", MIB, chunk_size=MIB, replication=1)
    ada.ask(CreateSnapshot(home, "single"))
    with pytest.raises(BadRequest, match="setrep 2"):
        ada.ask(SetCoding(path))
    ada.ask(SetCoding(home))
    later = ada.put(f"{home}/later", MIB, chunk_size=MIB, replication=1)
    cluster.settle()
    assert forms(cluster, replica) == forms(cluster, later) == {"": 1}
    ada.ask(files.SetReplication(path, 2))
    ada.ask(SetCoding(path))
    with pytest.raises(BadRequest, match="ec unset"):
        ada.ask(files.SetReplication(path, 1))
    for each in (path, f"{home}/later"):
        ada.ask(files.Remove(each, skip_trash=True))
    cluster.settle()
    assert_coded(cluster, replica)
    assert ada.ask(files.GetQuota(home)).used.bytes == 2 * MIB
    ada.ask(SetCoding(home, ""))
    cluster.settle()
    assert ada.ask(files.GetQuota(home)).used.bytes == MIB


def test_a_user_does_not_recode_what_a_snapshot_keeps_of_anothers(cluster):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    ada.ask(files.SetAttributes(home := paths.home_folder("ada"), mode=0o777))
    replica = put(bob, f"{home}/his")
    ada.ask(CreateSnapshot(home, "old"))
    bob.ask(files.Remove(f"{home}/his", skip_trash=True))
    ada.ask(SetCoding(home))
    cluster.settle()
    assert forms(cluster, replica) == {"": 3}
