"""A chunkserver whose folder, or its label, is lost or damaged."""

import json
import shutil

import pytest
from msgspec.structs import replace

from chunkserver.storage.folder import LABEL_FILE, claim_folder, is_whole
from dfswire.errors import Incompatible
from dfswire.messages.chunks import ReplicaId
from dfswire.replicas import layout
from tests.support.clusters import QUICK, wait_until
from tests.support.jobs import WORD_COUNT, pairs, write_job


def folder_of_cluster(folder, cluster_id):
    claim_folder(folder, cluster_id, "r1n1")
    for replica in (ReplicaId(chunk, 1) for chunk in (1, 2, 3)):
        layout.data_file(folder, replica).write_bytes(b"data")
        layout.checksums_file(folder, replica).write_bytes(
            layout.checksums_header(cluster_id, replica)
        )
    return folder / LABEL_FILE


def test_a_flipped_bit_in_the_label_is_mended(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    label = folder_of_cluster(tmp_path, "ours")
    sound = label.read_bytes()
    for bit in range(8 * len(sound)):
        label.write_bytes((int.from_bytes(sound) ^ 1 << bit).to_bytes(len(sound)))
        claim_folder(tmp_path, "ours", "r1n1")
        assert json.loads(label.read_bytes()) == json.loads(sound)
    label.write_text(json.dumps(json.loads(sound) | {"format": 3, "checksum": "of format 3"}))
    with pytest.raises(Incompatible, match="format 3"):
        claim_folder(tmp_path, "ours", "r1n1")


@pytest.mark.parametrize("harm", [lambda label: label.unlink(), lambda label: label.write_text("")])
def test_without_a_label_the_replicas_say_whose_the_folder_is(tmp_path, harm):
    harm(label := folder_of_cluster(tmp_path, "ours"))
    layout.checksums_file(tmp_path, ReplicaId(1, 1)).write_bytes(b"minidfs-checksums 1 ourz ")
    with pytest.raises(Incompatible, match="another cluster's"):
        claim_folder(tmp_path, "theirs", "r1n1")
    claim_folder(tmp_path, "ours", "r1n1")
    assert json.loads(label.read_bytes())["cluster_id"] == "ours"


def test_a_label_without_a_checksum_is_believed(tmp_path):
    (tmp_path / LABEL_FILE).write_text('{"format": 1, "cluster_id": "ours", "node": "r1n1"}')
    for cluster_id, node in (("theirs", "r1n1"), ("ours", "r1n2")):
        with pytest.raises(Incompatible):
            claim_folder(tmp_path, cluster_id, node)
    claim_folder(tmp_path, "ours", "r1n1")
    assert is_whole(tmp_path)


@pytest.mark.full
def test_a_node_that_is_wiped_while_it_runs_is_filled_again_and_works(new_cluster, tmp_path):
    """Each node holds every chunk, and the scrubber is too slow to help."""
    timers = replace(QUICK, scrub_pause_s=3600)
    cluster = new_cluster(timers, racks=3, nodes_per_rack=1, chunk_size=1024)
    folder, pid = cluster.home.folder_of("r1n1"), cluster.process("r1n1").pid
    replicas = folder / layout.REPLICAS_FOLDER

    def held(node="r1n1"):
        return {path.name for path in cluster.home.folder_of(node).glob("replicas/*.g*[0-9]")}

    for number, what in enumerate((folder, replicas, None)):
        with cluster.fs.open(f"/in/{number}", "wb") as file:
            file.write(b"word\n" * 1000)
        wait_until(lambda: held() == held("r2n1") and cluster.dfs.json("fsck", "/")["healthy"])
        before = held()
        if what:
            shutil.rmtree(what.rename(tmp_path / "wiped"))
        else:
            for path in list(replicas.iterdir()):
                path.unlink()
        wait_until(lambda before=before: held() >= before and is_whole(folder))
    assert cluster.process("r1n1").pid == pid
    cluster.dfs("fsck", "--verify", "/")
    result = cluster.dfs("run", write_job(tmp_path, WORD_COUNT), "/in")
    assert pairs(result.out) == [("word", 3000)]
    attempts = cluster.dfs.json("job", "show", "last")["attempts"]
    assert any(a["node"] == "r1n1" and a["state"] == "succeeded" for a in attempts)
