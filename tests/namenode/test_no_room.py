"""A member whose log can still be written, but whose database cannot."""

import pytest

from dfswire.errors import ReadOnly
from dfswire.messages.files import MakeFolder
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
    cluster.run_until(lambda: not cluster.members["nn1"].disk_fault)
    cluster.ask(MakeFolder("/after", "ann"))
    assert cluster.names() == ["after", "before"]
    cluster.crash()
