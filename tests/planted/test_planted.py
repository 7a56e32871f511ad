"""The list of planted bugs is true to the source, and the command that hunts them can fail.

That each is caught takes minutes to show, so `.ci/run` runs `scripts/planted-bugs` for that.
"""

import ast

import pytest

from tests.planted import catch

CORES = "chunkserver/", "dfswire/replicas/", "namenode/", "scheduler/"


def test_every_bug_still_applies_and_every_core_has_some():
    bugs = catch.all_bugs()
    assert len({bug.name for bug in bugs}) == len(bugs) >= 20
    for bug in bugs:
        ast.parse(catch.planted_source(bug))
        assert not bug.file.startswith("dfslab/"), bug.name
    assert all(sum(bug.file.startswith(core) for bug in bugs) >= 3 for core in CORES)


@pytest.mark.parametrize(
    ("new", "line"),
    [
        ("EVENTS_KEPT = 60_000", "MISSED  mine: no violation in seeds 1..1"),
        ("EVENTS_KEPT = -1", "WRONG   mine: seed 1 says bug, not data lost"),
    ],
)
def test_neither_a_harmless_change_nor_a_crash_counts_as_caught(monkeypatch, capsys, new, line):
    bug = catch.Bug("mine", "scheduler/core.py", "EVENTS_KEPT = 50_000", new, "data lost")
    monkeypatch.setattr(catch, "all_bugs", lambda: [bug])
    monkeypatch.setattr(catch, "SEEDS", 1)
    with pytest.raises(SystemExit) as stop:
        catch.main([])
    assert stop.value.code and line in capsys.readouterr().out
