"""Members that have room for only some of what they write."""

import errno

import pytest

from dfswire.errors import ReadOnly, Standby, TryAgain
from dfswire.messages.files import Batch, MakeFolder
from dfswire.rpc.client import decode_answers
from namenode.active import Call
from tests.namenode.members import MemberCluster, SmallFolder


def test_reads_go_on_between_its_tries_of_the_disk(tmp_path, monkeypatch):
    cluster = MemberCluster(tmp_path / "home", namenodes=1, nodes="")
    cluster.start()
    cluster.ask(MakeFolder("/before", "ann"))
    cluster.compare()  # All is saved, so a try of the disk has nothing to write there.
    open_image = SmallFolder.open_image

    def open_unwritable(folder, may_write):
        db = open_image(folder, may_write)
        db.pragma("query_only", may_write)  # Only a writer needs room, for its journal.
        return db

    with monkeypatch.context() as patch:
        patch.setattr(SmallFolder, "open_image", open_unwritable)
        cluster.db.pragma("query_only", True)
        with pytest.raises(ReadOnly, match="nn1 cannot write to its disk"):
            cluster.ask(MakeFolder("/refused", "ann"))
        for _ in range(3):
            cluster.run(2)
            assert cluster.names() == ["before"]
    cluster.run_until(lambda: not cluster.members["nn1"].store.disk_fault)
    cluster.ask(MakeFolder("/after", "ann"))
    assert cluster.names() == ["after", "before"]
    cluster.crash()


def test_a_batch_whose_edit_is_undecided_is_not_refused_piece_by_piece(tmp_path, monkeypatch):
    """Its caller would ask for each piece again under a new id, and so have it applied twice."""
    cluster = MemberCluster(tmp_path / "home", nodes="")
    cluster.start()
    cluster.make_active("nn1")
    batch, replies = Batch([MakeFolder("/once", "ann")]), []

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        for name in ("nn2", "nn3"):
            patch.setattr(cluster.members[name].shell.folder, "write_log", no_room)
            patch.setattr(cluster.members[name].shell.folder, "replace_log", no_room)
        for _ in range(2):
            cluster.members["nn1"].submit(Call(batch, "the same", replies.append))
            cluster.run(2)
    assert [type(reply) for reply in replies] == [Standby, TryAgain]
    assert decode_answers(batch, cluster.ask(batch, "the same")) == [None]
    assert cluster.names() == ["once"]
    cluster.crash()


def test_a_leader_whose_first_edit_finds_no_room_says_so(tmp_path, monkeypatch):
    cluster = MemberCluster(tmp_path / "home", nodes="")
    cluster.start()
    cluster.make_active("nn1")
    cluster.crash("nn1")

    def no_room(edits):
        if edits:
            raise OSError(errno.ENOSPC, "No space left on device")

    heir, replies = cluster.members["nn2"], []
    cluster.members["nn3"].raft.may_lead = False
    monkeypatch.setattr(cluster.members["nn3"].raft.log, "append", no_room)
    cluster.run_until(lambda: heir.raft.is_leader)
    heir.submit(Call(MakeFolder("/a", "ann"), "id", replies.append))
    cluster.run_until(lambda: replies)
    assert isinstance(replies[0], TryAgain) and "nothing can be served" in str(replies[0])
    cluster.crash()
