"""A chunk's name is its place in its file, and is told only to those who may see the file."""

import pytest

from dfswire.errors import PermissionDenied
from dfswire.messages import jobs
from dfswire.messages.admin import ReadStory
from dfswire.messages.files import (
    ListHolders,
    MakeFolder,
    NameChunks,
    Remove,
    Rename,
    SetAttributes,
)
from dfswire.messages.snapshots import CreateSnapshot
from tests.namenode.cluster import CHUNK


def names(asker, replicas, within=""):
    places = asker.ask(NameChunks([replica.chunk for replica in replicas], within))
    return [str(places.get(replica.chunk, "")) for replica in replicas]


def test_chunks_are_counted_through_short_ones_and_keep_their_numbers(cluster):
    cluster.put("/f", CHUNK + 1)
    cluster.restart()  # So the short tail is kept.
    cluster.run(2)
    append = cluster.begin("/f", "append")
    append.send(2 * CHUNK)
    assert names(cluster, append.replicas) == ["chunk 3 of /f", "chunk 4 of /f"]
    append.finish()
    cluster.ask(Rename("/f", "/g"))
    replicas = cluster.replicas("/g")
    assert names(cluster, replicas) == [f"chunk {number} of /g" for number in (1, 2, 3, 4)]
    assert names(cluster, replicas[:0:-2]) == ["chunk 4 of /g", "chunk 2 of /g"]


def test_a_short_chunk_counts_in_a_file_that_is_being_written(cluster):
    write = cluster.begin("/f")
    write.send(1)
    write.send(CHUNK)
    assert names(cluster, write.replicas) == ["chunk 1 of /f", "chunk 2 of /f"]


def test_a_removed_files_chunk_has_a_name_only_within_a_snapshot(cluster):
    replica = cluster.put("/d/f", 2 * CHUNK)
    cluster.ask(CreateSnapshot("/d", "s"))
    cluster.ask(Remove("/d/f"))
    assert names(cluster, [replica]) == [""]
    assert names(cluster, [replica], "/d/.snapshot/s/f") == ["chunk 2 of /d/.snapshot/s/f"]


def test_a_user_is_told_no_name_that_they_could_not_find(cluster):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    ada.ask(MakeFolder("/tmp/unlisted", "ada", permissions=0o711))
    paths = "/tmp/open", "/tmp/closed", "/tmp/unlisted/f", "/user/ada/f"
    replicas = [ada.put(path) for path in paths]
    ada.ask(SetAttributes("/tmp/closed", mode=0o600))
    ada.ask(jobs.PinFiles(ada.ask(jobs.CreateJob("ada")), ["/user/ada/f"]))
    (write := ada.begin("/tmp/draft")).send(CHUNK)
    replicas += write.replicas
    assert names(ada, replicas) == [f"chunk 1 of {path}" for path in (*paths, "/tmp/draft")]
    assert names(bob, replicas) == ["chunk 1 of /tmp/open", "", "", "", ""]
    assert names(bob, replicas[1:], "/tmp/open") == [""] * 4
    assert list(bob.ask(ListHolders([each.chunk for each in replicas]))) == [replicas[0].chunk]
    with pytest.raises(PermissionDenied):
        names(bob, replicas, "/user/ada/f")


def test_asking_for_a_paths_events_confirms_no_guess(cluster):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    ada.put("/user/ada/secret")
    assert len(ada.ask(ReadStory(["/user/ada/secret"]))) == 1
    assert bob.ask(ReadStory(["/user/ada/secret"])) == []
