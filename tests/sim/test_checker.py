"""The checker can fail: it finds what a missing safeguard, or a bug in a core, leads to."""

import pytest

from dfslab.sim.run import simulate
from dfslab.sim.scenario import Scenario
from dfslab.sim.sweep import sweep
from namenode.chunks.catalog import ChunkIds
from namenode.metadata.retry_cache import RetryCache
from namenode.namespace.garbage import GarbageCollector
from namenode.namespace.jobs import JobLedger
from namenode.namespace.trash import Entry, Eviction, Trash
from namenode.namespace.writes import Writes
from namenode.repair.excess import Trimmer
from namenode.repair.replicator import Replicator
from namenode.reports.chunk_reports import ChunkReports
from scheduler.attempts import Attempts
from scheduler.core import SchedulerCore


def first_violation():
    return next(o.violation for o in sweep(Scenario(0), range(1, 301)) if o.violation)


@pytest.mark.parametrize(
    ("safeguard", "kind", "cause"),
    [
        ("rack-awareness", "data lost", "a fire destroys rack"),
        ("fsync", "data lost", "only in its page cache"),
        ("generation-stamps", "data lost", "left from a broken pipeline"),
        ("safe-mode", "wrong answer", "the NameNode starts"),
        ("atomic-commit", "wrong answer", "moving part 1"),
    ],
)
def test_without_a_safeguard_there_is_harm_that_it_prevents(safeguard, kind, cause):
    for figures, violation, _ in sweep(Scenario(0, without=safeguard), range(1, 51)):
        if violation and violation.kind == kind:
            assert cause in "\n".join(violation.story)
            assert simulate(Scenario(figures.seed)).violation is None
            return
    pytest.fail(f"no {kind} in 50 seeds")


def do_nothing(*arguments):
    return None


@pytest.mark.parametrize(
    ("owner", "method", "bug", "kinds"),
    [
        (GarbageCollector, "work", lambda self: False, {"leak"}),
        (Replicator, "order_copies", do_nothing, {"not healed"}),
        (ChunkReports, "mark_damaged", do_nothing, {"not healed"}),
        (RetryCache, "record", do_nothing, {"wrong answer", "leak", "stuck"}),
        pytest.param(
            JobLedger, "_needs_submitter", lambda self, job: False, {"stuck"},
            marks=pytest.mark.full,
        ),
        pytest.param(SchedulerCore, "_kill", do_nothing, {"stuck"}, marks=pytest.mark.full),
        pytest.param(
            Attempts, "_rerun_reducers_that_differ", do_nothing, {"wrong answer"},
            marks=pytest.mark.full,
        ),
    ],
)  # fmt: skip
def test_a_bug_in_a_core_is_found(monkeypatch, owner, method, bug, kinds):
    monkeypatch.setattr(owner, method, bug)
    assert first_violation().kind in kinds


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def discard_what_is_replaced(self, path, newcomer, overwrite):
    if existing := self._tree.find(path):
        self._tree.discard(existing)


def expire_by_the_date(self):
    query = "SELECT * FROM trash WHERE removed + ? <= ?"
    for row in self._db.execute(query, (self._keep_s, self._clock.wall_s())).fetchall():
        self.discard(Entry(*row))


def offer_removed_files_too(self, number, limit):
    query = "SELECT * FROM trash WHERE number > ? ORDER BY number LIMIT ?"
    return [Entry(*row) for row in self._db.execute(query, (number, limit))]


def evict_wherever_it_lies(self, entry):
    self._trash.discard(entry)
    return 0


def drop_the_tail_regardless(self, write, file, take_off=Writes._take_off_tail):
    take_off(self, write._replace(saw_backup=False), file)


@pytest.mark.parametrize(
    ("owner", "method", "bug", "kind", "victim"),
    [
        (Trash, "make_way", discard_what_is_replaced, "data lost", "the replaced /"),
        (Trash, "expire", expire_by_the_date, "data lost", "the re"),
        (Eviction, "_evict_if_it_helps", evict_wherever_it_lies, "data lost", "the replaced /"),
        (Eviction, "work", do_nothing, "leak", "is short of space"),
        slow(Trash, "replaced_after", offer_removed_files_too, "data lost", "the removed /"),
        slow(ChunkIds, "set_mark", do_nothing, "data lost", "was acknowledged"),
        slow(Writes, "_take_off_tail", drop_the_tail_regardless, "data lost", "was acknowledged"),
    ],
)
def test_a_bug_in_what_is_kept_is_found(monkeypatch, owner, method, bug, kind, victim):
    monkeypatch.setattr(owner, method, bug)
    violation = first_violation()
    assert violation.kind == kind and victim in violation.text


def test_a_trimmer_that_deletes_every_copy_is_caught_in_the_act(monkeypatch):
    def keep_none(self, chunk, counted):
        return [], counted

    monkeypatch.setattr(Trimmer, "_choose_keepers", keep_none)
    monkeypatch.setattr(Trimmer, "can_trim", lambda *arguments: True)
    monkeypatch.setattr(Trimmer, "reprieve", do_nothing)
    violation = first_violation()
    assert violation.kind == "data lost" and "deletes" in violation.story[-1]


def test_an_exception_in_a_core_is_a_violation_that_names_its_place(monkeypatch):
    monkeypatch.setattr(GarbageCollector, "work", lambda self: 1 / 0)
    violation = simulate(Scenario(1)).violation
    assert violation.kind == "bug" and "ZeroDivisionError" in violation.text
    assert "test_checker.py, line" in violation.text
