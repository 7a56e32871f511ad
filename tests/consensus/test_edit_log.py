"""What a member finds in its log after rot, or after a write that was torn."""

from random import Random

import pytest

from dfslab.sim.world.namenode_disk import MemoryFolder
from dfswire.messages.namenodes import Edit, Office, Position, Roster, Seat
from namenode.metadata.edit_log import NOWHERE, EditLog, Promises
from namenode.metadata.folder import LogDamaged
from namenode.metadata.founding import FIRST


def written(voters, edits, seed=0):
    folder = MemoryFolder("nn1", "ours", 2048, Random(seed))
    log = EditLog(folder, "ours", Promises(1, Office(1, 0)))
    log.restart_at(FIRST, Roster(tuple(Seat(f"nn{n}", n, True) for n in range(1, voters + 1))))
    log.promise(Promises(1, Office(1, 1), "nn2"))
    for index in range(2, 2 + edits):
        log.append([Edit(Position(1, index), 0, b"rows")])
        log.sync()
    return folder, log


def after_each_flip(folder):
    """The log as it is read with one bit flipped, for a bit of each byte in use, and a few more."""
    sound = bytes(folder._synced)
    for offset in range(len(sound.rstrip(b"\0")) + 30):
        folder._synced = bytearray(sound)
        folder._synced[offset] ^= 1 << offset % 8
        try:
            yield EditLog.read(folder, "ours")
        except LogDamaged:
            yield None


@pytest.mark.parametrize("edits", [0, 3])
def test_no_flipped_bit_takes_back_a_vote_or_loses_an_edit_without_a_doubt(edits):
    folder, before = written(voters=3, edits=edits)
    logs = list(after_each_flip(folder))
    assert None in logs and any(logs)
    for log in filter(None, logs):
        assert (log.promises.office, log.promises.voted_for) == (Office(1, 1), "nn2")
        assert max(log.last, log.promises.doubt) >= before.last


def test_a_lone_voter_refuses_its_log_rather_than_drop_a_synced_edit():
    folder, before = written(voters=1, edits=3)
    assert {log and log.last for log in after_each_flip(folder)} == {None, before.last}


@pytest.mark.parametrize("seed", range(30))
def test_a_write_that_a_power_cut_tore_is_never_taken_for_damage(seed):
    folder, log = written(voters=3, edits=2, seed=seed)
    synced = log.last
    log.append([Edit(Position(1, index), 0, b"x" * 60) for index in range(4, 9)])
    folder.lose_power()
    assert EditLog.read(folder, "ours").last >= synced


@pytest.mark.parametrize("keep", [0, 0.05, 0.9])
def test_a_log_that_was_cut_short_is_damaged(keep):
    folder, _ = written(voters=3, edits=3)
    del folder._synced[int(keep * len(folder._synced)) :]
    with pytest.raises(LogDamaged):
        EditLog.read(folder, "ours")


def test_edits_that_outgrow_the_file_are_all_kept():
    folder, log = written(voters=3, edits=200)
    log.append([Edit(Position(1, 202), 0, bytes(100_000))])
    log.sync()
    read = EditLog.read(folder, "ours")
    assert read.after(FIRST, 10**6) == log.after(FIRST, 10**6) and read.last.index == 202
    assert read.promises.doubt == NOWHERE
