"""What the dashboard says of folders, files and snapshots."""

from itertools import combinations

import pytest

from dfslab.web.views import files, snapshots
from dfslab.web.views.files import file_page, folder_facts, folder_page
from dfslab.web.views.protection import protection_of
from dfslab.web.views.source import LiveSource
from dfswire.messages.chunks import Fragment, FragmentHolder, Holder, LocatedChunk, ReplicaId
from dfswire.messages.files import FileStatus, OpenedFile
from dfswire.text import MIB
from dfswire.topology import Peer
from tests.support.files import put

NODES = [Peer(f"r{rack}n{node}", "", f"r{rack}") for rack in (1, 2, 3) for node in (1, 2)]


@pytest.fixture
def source(fs):
    return LiveSource(fs.caller)


def test_a_folder_is_paged_both_ways_from_any_name(source, fs, folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_ENTRIES", 2)
    for name in "abcde":
        put(fs, f"{folder}/in/{name}", b"")
        fs.create_snapshot(folder, name)
    for path in f"{folder}/in", f"{folder}/.snapshot", f"{folder}/.snapshot/e/in":
        for start, expected in {
            "": (None, "ab", "c"),
            "a": (None, "ab", "c"),
            "b": ("", "bc", "d"),
            "bb": ("", "cd", "e"),
            "e": ("c", "e", None),
            "z": ("d", "", None),
        }.items():
            page = folder_page(source, path, start)
            names = "".join(entry.name for entry in page.entries)
            assert (page.previous, names, page.next) == expected, (path, start)
    assert folder_page(source, folder, ".snapshot").entries[0].name == ".snapshot"
    for name in "abcde":
        fs.delete_snapshot(folder, name)


def test_chunks_are_paged_by_place_and_a_shorter_file_shows_its_end(
    source, fs, folder, monkeypatch
):
    monkeypatch.setattr(files, "MAX_CHUNKS", 2)
    path = put(fs, f"{folder}/file", bytes(5 * 1024), chunk_size=1024, replication=1)
    for asked, expected in {
        0: (None, 0, 2),
        2: (0, 2, 4),
        4: (2, 4, None),
        99: (2, 4, None),
    }.items():
        page = file_page(source, path, asked)
        assert (page.previous, page.first, page.next) == expected
        assert page.chunks[0].offset == 1024 * page.first


def coded_file(dead):
    holders = tuple(
        FragmentHolder(
            node, "dead" if node.name in dead else "good", Fragment("rs-4-2", index, MIB)
        )
        for index, node in enumerate(NODES)
    )
    chunk = LocatedChunk(ReplicaId(1, 1), 0, MIB, b"", (), coding="rs-4-2", fragments=holders)
    return OpenedFile(FileStatus("/f", 1, False, MIB, 3, MIB, 0, "ada", 0o644, "rs-4-2"), [chunk])


@pytest.mark.parametrize(
    ("losses", "tone", "cost", "margin"),
    [
        (0, "good", "1.5 MiB on disk, 150%", "any 2 nodes, or any one rack"),
        (1, "warn", "1.2 MiB on disk, 125%", "any 1 more node, but one rack could"),
        (2, "warn", "1 MiB on disk, 100%", "no more losses"),
        (3, "bad", "768 KiB on disk", "No good copy is in reach for 1 of 1 chunk"),
    ],
)
def test_what_a_coded_file_can_still_lose(losses, tone, cost, margin):
    for dead in combinations([node.name for node in NODES], losses):
        told = protection_of(coded_file(dead))
        assert "4 data and 2 parity" in told.scheme and "converted" not in told.scheme
        assert told.tone == tone and told.cost.startswith(cost) and margin in told.margin


def test_a_small_file_that_asks_for_coding_is_not_called_coded():
    holders = tuple(Holder(node, "good") for node in NODES[:2])
    status = FileStatus("/f", 1, False, 20, 2, 10, 0, "ada", 0o644, "rs-4-2")
    told = protection_of(OpenedFile(status, [LocatedChunk(ReplicaId(1, 1), 0, 10, b"", holders)]))
    assert told.scheme.startswith("Replicated: 2 copies") and "stay replicated" in told.scheme
    assert told.margin.endswith("one rack could take a chunk with it (in its first 1 chunk).")


def test_changes_are_those_of_the_command_within_a_limit(source, fs, folder, monkeypatch):
    top = f"{folder}/.snapshot/really"  # A folder of that name, which is no snapshot.
    for name in "kept", "gone", "sub/grown":
        put(fs, f"{top}/{name}", b"old")
    then = fs.create_snapshot(top, "monday")
    fs.remove(f"{top}/gone")
    put(fs, f"{top}/sub/grown", b"more", "ab")
    history = folder_facts(source, then).history
    assert (history.folder, history.origin.name) == (top, "monday")
    assert history.changes.shown == list(fs.diff_snapshots(top, "monday")) != []
    assert file_page(source, f"{then}/sub/grown").origin.today.size == 7
    assert file_page(source, f"{then}/gone").origin.today is None
    assert file_page(source, f"{top}/kept").origin is None
    for limit in "MAX_LISTINGS", "MAX_LISTED_ENTRIES":
        with monkeypatch.context() as patched:
            patched.setattr(snapshots, limit, 3)
            changes = folder_facts(source, then).history.changes
        assert changes.shown == [] and "dfs snapshot diff" in changes.problem
    fs.delete_snapshot(top, "monday")


@pytest.mark.full
def test_a_transfer_is_told_only_to_its_own_account(classroom, visit):
    ada, bob = (visit(classroom.add_user().fs.caller).log_in() for _ in range(2))
    path = f"/user/{ada.home.user}/file"
    ada.request("PUT", "/api/content", b"text", path=path, ticket="t")
    assert ada.json("transfer", ticket="t")["moved_bytes"] == 4
    assert bob.json("transfer", ticket="t") is None
