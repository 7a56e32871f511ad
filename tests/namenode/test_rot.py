"""Damage to a NameNode's files is mended, harmless or refused. `rot.py` judges each case."""

import os
from contextlib import closing
from random import Random

import apsw
import pytest

from dfswire.errors import DfsError
from dfswire.events import NameNodeChanged
from dfswire.messages.files import MakeFolder, Stat
from dfswire.messages.namenodes import TakeCheckpoint
from namenode.metadata.checkpoints import digest_of
from namenode.metadata.database import (
    DATABASE_FILE,
    check_database,
    create_database,
    damage_in,
    open_database,
)
from namenode.metadata.folder import LOG_FILE, Folder
from tests.namenode.members import MemberCluster
from tests.namenode.rot import JOURNAL_FILE, Campaign, write_at

PAGE_BYTES = 4096


@pytest.fixture(scope="module", params=[3, 1], ids=["three", "one"])
def campaign(request, tmp_path_factory):
    return Campaign(tmp_path_factory.mktemp("rot"), namenodes=request.param)


def remedy(campaign):
    return "refused" if len(campaign.cluster.namenodes) == 1 else "mended"


def test_flipped_bits(campaign):
    assert remedy(campaign) in {campaign.flip(seed)[-1] for seed in range(12)}


def halve(file, random):
    os.truncate(file, file.stat().st_size // 2)


def clip(file, random):
    os.truncate(file, file.stat().st_size - 9)


def empty(file, random):
    os.truncate(file, 0)


def zero(file, random):
    write_at(file, 0, bytes(file.stat().st_size))


def scramble(file, random):
    write_at(file, 0, random.randbytes(file.stat().st_size))


def delete(file, random):
    file.unlink()


@pytest.mark.full
@pytest.mark.parametrize("moment", ["killed", "running"])
@pytest.mark.parametrize("file", [DATABASE_FILE, LOG_FILE])
def test_a_file_that_is_cut_short_overwritten_or_deleted(campaign, file, moment):
    for seed, damage in enumerate((halve, clip, empty, zero, scramble, delete)):
        assert campaign.judge(moment, file, damage, Random(seed)) == remedy(campaign), damage


@pytest.mark.parametrize(
    "offset",
    [12, 512 + 4 + PAGE_BYTES - 200, 512 + 4 + PAGE_BYTES - 9],
    ids=["the nonce", "a byte that SQLite tests", "one that it does not"],
)
def test_a_damaged_journal_is_not_believed(campaign, offset):
    def flip(file, random):
        write_at(file, offset, bytes([file.read_bytes()[offset] ^ 1]))

    assert campaign.judge("killed in a save", JOURNAL_FILE, flip, Random(0)) == remedy(campaign)


def test_a_sound_journal_undoes_the_save(campaign):
    outcome = campaign.judge("killed in a save", JOURNAL_FILE, lambda *_: None, Random(0))
    assert outcome == "harmless"


def test_the_checksums_cover_the_header_and_every_page_that_rows_have_used(tmp_path):
    """Long rows spill into overflow pages, and deleted ones would leave free pages."""
    create_database(path := tmp_path / DATABASE_FILE, "ours", "root", 0)
    with closing(open_database(path, may_write=True)) as db:
        db.executemany("INSERT INTO replies VALUES (?1, ?1, randomblob(10000), 0)", [(1,), (2,)])
        db.execute("DELETE FROM replies WHERE number = 1")
    content = path.read_bytes()
    for offset in (*range(100), *range(PAGE_BYTES // 2, len(content), PAGE_BYTES)):
        write_at(path, offset, bytes([content[offset] ^ 1 << offset % 8]))
        with pytest.raises((DfsError, apsw.Error)) as refusal:
            check_database(path, "ours")
        assert damage_in(refusal.value), offset
        path.write_bytes(content)
    with closing(open_database(path, may_write=False)) as db:
        write_at(path, content.index(db.execute("SELECT reply FROM replies").get[-50:]), b"rot")
    with closing(open_database(path, may_write=False)) as db, pytest.raises(apsw.IOError):
        db.execute("SELECT reply FROM replies").fetchall()


def test_a_digest_sees_each_value_but_not_the_order_of_writing(tmp_path):
    def digest(*statements):
        create_database(path := tmp_path / DATABASE_FILE, "ours", "root", 0)
        with closing(open_database(path, may_write=False)) as db:
            db.execute("BEGIN; INSERT INTO image VALUES (1, 1, 1, 1, '{}');" + ";".join(statements))
            return digest_of(db)

    nodes = [f"INSERT INTO nodes VALUES ('{name}', 'r1', 'active', 0)" for name in "ab"]
    assert digest(*nodes) == digest(*nodes[::-1])
    changes = "", nodes[0], "UPDATE cluster SET uptime_s = 1e-300", "UPDATE inodes SET mode = 0"
    assert len(set(map(digest, changes))) == len(changes)


@pytest.mark.parametrize("is_active", [False, True])
def test_a_database_that_differs_with_sound_checksums_is_found_and_replaced(tmp_path, is_active):
    cluster = MemberCluster(tmp_path / "home", nodes="")
    cluster.start()
    cluster.ask(MakeFolder("/a", "ann"))
    cluster.compare()
    cluster.stop()
    with closing(open_database(cluster.folder_of("nn2") / DATABASE_FILE, may_write=True)) as db:
        db.execute("UPDATE inodes SET owner = 'bob' WHERE name = 'a'")
    cluster.start()
    cluster.make_active("nn2" if is_active else "nn1")
    cluster.compare()
    cluster.make_active("nn2")
    assert cluster.ask(Stat("/a")).owner == "ann"
    assert [aside.parent.name for aside in tmp_path.glob("home/*/set-aside-*")] == ["nn2"]
    assert any("differs" in event.reason for event in cluster.events(NameNodeChanged))
    cluster.crash()


def test_rot_that_a_checkpoint_finds_is_mended_though_a_save_waits_for_that_checkpoint(tmp_path):
    cluster = MemberCluster(tmp_path / "home", nodes="")
    cluster.start()
    cluster.make_active("nn1")
    shell, held = cluster.members["nn2"].shell, []
    finish, shell._make_checkpoint = shell._make_checkpoint, held.append
    cluster.ask(TakeCheckpoint())
    cluster.ask(MakeFolder("/a", "ann"))
    cluster.run(4)
    write_at(shell.folder.image_path, 8 * PAGE_BYTES - 100, b"rot")
    finish(*held)
    assert "checksum" in cluster.members["nn2"].store.lacks
    cluster.make_active("nn2")
    assert cluster.names() == ["a"]
    cluster.crash()


def test_of_many_databases_set_aside_the_first_and_the_last_two_stay(tmp_path):
    folder = Folder(tmp_path, "ours")
    for number in range(6):
        folder.image_path.write_text(str(number))
        folder.set_aside(with_log=False)
    kept = sorted(tmp_path.glob(f"set-aside-*/{DATABASE_FILE}"))
    assert [file.read_text() for file in kept] == ["0", "4", "5"]
