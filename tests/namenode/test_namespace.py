import pytest

from dfswire.errors import (
    AlreadyExists,
    BadRequest,
    IsAFolder,
    NotAFolder,
    NotEmpty,
    NotFound,
)
from dfswire.limits import MAX_DEPTH, MAX_PATH_BYTES, PAGE_ITEMS
from dfswire.messages.files import (
    BeginWrite,
    EmptyTrash,
    ListFolder,
    ListTrash,
    LocateChunks,
    MakeFolder,
    OpenFile,
    Remove,
    Rename,
    SetReplication,
    Stat,
    Touch,
)
from tests.namenode.cluster import CHUNK


def all_rows(db):
    tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
    return {table: db.execute(f"SELECT * FROM {table}").fetchall() for (table,) in tables}


def test_a_rename_carries_a_folder_and_all_below_it(cluster):
    replica = cluster.put("/a/b/file")
    before = cluster.ask(Stat("/a/b/file"))
    cluster.ask(Rename("/a", "/z"))
    assert cluster.names() == ["z"]
    assert cluster.ask(Stat("/z/b/file")).id == before.id
    assert cluster.replicas("/z/b/file") == [replica]


def test_parents_are_made_only_on_request(cluster):
    with pytest.raises(NotFound, match="mkdir -p"):
        cluster.ask(MakeFolder("/a/b", "ann"))
    for _ in range(2):
        cluster.ask(MakeFolder("/a/b", "ann", parents=True))
    assert [(s.path, s.owner) for s in cluster.ask(ListFolder("/a"))] == [("/a/b", "ann")]


def test_names_are_kept_exactly(cluster):
    names = ["a b", "a:b", "a+b", "100%", "[x]", "_", "A", "a", "数据", "\n", "#1"]
    for name in names:
        cluster.put(f"/d/{name}", 0)
    assert cluster.names("/d") == sorted(names)


def test_touch_moves_the_time_on(cluster):
    cluster.put("/f")
    before = cluster.ask(Stat("/f")).modified
    cluster.run(5)
    cluster.ask(Touch("/f"))
    assert cluster.ask(Stat("/f")).modified == before + 5


@pytest.mark.parametrize(
    ("request_", "error"),
    [
        (Stat("/absent"), NotFound),
        (Stat("/file/below"), NotAFolder),
        (Stat("relative"), BadRequest),
        (Stat("/dir/../file"), BadRequest),
        (ListFolder("/file"), NotAFolder),
        (OpenFile("/dir", "client"), IsAFolder),
        (MakeFolder("/dir", "ann"), AlreadyExists),
        (MakeFolder("/file", "ann", parents=True), AlreadyExists),
        (MakeFolder("/file/below", "ann", parents=True), NotAFolder),
        (MakeFolder("/.jobs/mine", "ann", parents=True), NotFound),
        (MakeFolder("/" + "é" * 128, "ann"), BadRequest),
        (MakeFolder("/d" * (MAX_DEPTH + 1), "ann", parents=True), BadRequest),
        (Rename("/absent", "/new"), NotFound),
        (Rename("/file", "/absent/new"), NotFound),
        (Rename("/file", "/dir/inner"), AlreadyExists),
        (Rename("/file", "/file", overwrite=True), BadRequest),
        (Rename("/file", "/dir", overwrite=True), IsAFolder),
        (Rename("/dir", "/file", overwrite=True), NotAFolder),
        (Rename("/dir", "/dir/below"), BadRequest),
        (Rename("/", "/new"), BadRequest),
        (Rename("/file", "/.jobs/file"), BadRequest),
        (Remove("/dir"), NotEmpty),
        (Remove("/", recursive=True), BadRequest),
        (Remove("/.jobs", recursive=True), BadRequest),
        (SetReplication("/file", 0), BadRequest),
        (SetReplication("/file", 33), BadRequest),
        (SetReplication("/dir", 2), IsAFolder),
        (BeginWrite("w", "/file", "create", "ann"), AlreadyExists),
        (BeginWrite("w", "/dir", "overwrite", "ann"), IsAFolder),
        (BeginWrite("w", "/dir", "append", "ann"), IsAFolder),
        (BeginWrite("w", "/file/below", "create", "ann"), NotAFolder),
        (BeginWrite("w", "/new", "create", "ann", chunk_size=1023), BadRequest),
        (BeginWrite("w", "/new", "create", "ann", replication=0), BadRequest),
    ],
)
def test_a_refused_request_changes_nothing(cluster, request_, error):
    cluster.put("/file")
    cluster.put("/dir/inner")
    before = all_rows(cluster.db)
    with pytest.raises(error):
        cluster.ask(request_)
    assert all_rows(cluster.db) == before


def test_a_move_may_reach_the_depth_limit_but_not_pass_it(cluster):
    cluster.put("/a" + "/d" * (MAX_DEPTH - 3) + "/file", 0)
    cluster.ask(MakeFolder("/x/y", "ann", parents=True))
    with pytest.raises(BadRequest, match="longer than"):
        cluster.ask(Rename("/a", "/x/y/a"))
    cluster.ask(Rename("/a", "/x/a"))


def test_a_move_may_reach_the_length_limit_but_not_pass_it(cluster):
    below = ("/" + "é" * 100) * 20
    cluster.put("/a" + below, 0)
    longest = "/" + "b" * (MAX_PATH_BYTES - len(below.encode()) - 1)
    with pytest.raises(BadRequest, match="longer than"):
        cluster.ask(Rename("/a", longest + "b"))
    cluster.ask(Rename("/a", longest))
    assert cluster.ask(Stat(longest + below)).size == 0


def test_a_listing_comes_in_pages(cluster):
    names = [f"{number:04}" for number in range(PAGE_ITEMS + 5)]
    for name in names:
        cluster.ask(MakeFolder(f"/{name}", "ann"))
    assert cluster.names() == names[:PAGE_ITEMS]
    rest = cluster.ask(ListFolder("/", after=names[PAGE_ITEMS - 1]))
    assert [status.name for status in rest] == names[PAGE_ITEMS:]
    back = cluster.ask(ListFolder("/", after=names[-1], backwards=True))
    assert [status.name for status in back] == names[-2::-1][:PAGE_ITEMS]


def test_chunks_come_in_pages_from_any_offset(cluster):
    cluster.put("/f", (PAGE_ITEMS + 2) * CHUNK, replication=1)
    opened = cluster.ask(OpenFile("/f", "client"))
    assert len(opened.chunks) == PAGE_ITEMS
    rest = cluster.ask(LocateChunks(opened.status.id, PAGE_ITEMS * CHUNK + 7, "client"))
    assert [chunk.offset for chunk in rest] == [PAGE_ITEMS * CHUNK, (PAGE_ITEMS + 1) * CHUNK]


def test_a_reader_of_a_replaced_file_goes_on_until_the_trash_is_emptied(cluster):
    old = cluster.put("/f")
    file = cluster.ask(Stat("/f")).id
    cluster.put("/f", mode="overwrite")
    assert cluster.ask(LocateChunks(file, 0, "client"))[0].replica == old
    cluster.ask(EmptyTrash())
    with pytest.raises(NotFound, match="replaced"):
        cluster.ask(LocateChunks(file, 0, "client"))


def test_a_late_copy_of_a_refused_request_is_refused_again(cluster):
    with pytest.raises(NotFound) as first:
        cluster.ask(Remove("/f"), "once")
    file = cluster.put("/f")
    cluster.restart()
    cluster.settle()
    with pytest.raises(NotFound) as second:
        cluster.ask(Remove("/f"), "once")
    assert str(second.value) == str(first.value) and cluster.replicas("/f") == [file]


def test_a_retry_gets_the_first_reply_even_after_a_restart(cluster):
    write = BeginWrite("lease", "/f", "create", "ann")
    grant = cluster.ask(write, "once")
    cluster.restart()
    assert cluster.ask(write, "once") == grant
    assert cluster.report().open_writes == 1


def test_classic_16_an_overwriting_rename_cut_short_leaves_the_old_file(cluster):
    """The power fails after the NameNode has decided the rename, and before it is on disk."""
    old, new = cluster.put("/target"), cluster.put("/source")
    rename = Rename("/source", "/target", overwrite=True)
    cluster.core.handle(rename, "once")
    cluster.core.tick()
    cluster.restart()
    cluster.settle()
    assert cluster.replicas("/target") == [old] and len(cluster.on_disk(old)) == 3
    cluster.ask(rename, "once")
    assert cluster.replicas("/target") == [new]


def test_classic_16_an_overwriting_rename_is_applied_once(cluster):
    """The reply is lost, and by the time of the retry another client has reused the source."""
    old, new = cluster.put("/target"), cluster.put("/source")
    rename = Rename("/source", "/target", overwrite=True)
    cluster.ask(rename, "once")
    newer = cluster.put("/source")
    cluster.restart()
    cluster.settle()
    cluster.ask(rename, "once")
    assert (cluster.replicas("/target"), cluster.replicas("/source")) == ([new], [newer])
    assert [entry.status.path for entry in cluster.ask(ListTrash())] == ["/target"]
    assert len(cluster.on_disk(old)) == 3
