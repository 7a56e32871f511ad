"""The checker finds what a missing safeguard leads to. Bugs in the cores are in tests/planted."""

import re
from pathlib import Path

import pytest

from dfslab.sim.run import simulate, sweep
from dfslab.sim.scenario import Scenario
from namenode.metadata.image import Image
from namenode.namespace.garbage import GarbageCollector
from namenode.repair.excess import Trimmer

DOCS = Path(__file__).parents[2] / "docs" / "simulator.md"


def first_violation():
    return next(o.violation for o in sweep(Scenario(0), range(1, 301)) if o.violation)


@pytest.mark.parametrize(
    ("safeguard", "kind", "cause"),
    [
        ("rack-awareness", "data lost", "a fire destroys rack"),
        ("fsync", "data lost", "only in its page cache"),
        ("generation-stamps", "data lost", "left from a broken pipeline"),
        ("safe-mode", "wrong answer", "is elected for term"),
        ("atomic-commit", "wrong answer", "moving part 1"),
        ("fencing", "wrong answer", "off from the other NameNodes"),
        ("quorum", "wrong answer", "is elected for term 2"),
    ],
)
def test_without_a_safeguard_there_is_harm_that_it_prevents(safeguard, kind, cause):
    """The seed that the docs name comes first. If it misses, they need another."""
    named = int(re.search(rf"\| `{safeguard}` \|.* (\d+) \| \d+ \|", DOCS.read_text())[1])
    for seed in (named, *range(1, 51)):
        figures, violation, _ = simulate(Scenario(seed, without=safeguard))
        if violation and violation.kind == kind:
            assert cause in "\n".join(violation.story)
            assert simulate(Scenario(figures.seed)).violation is None
            assert seed == named, f"{DOCS.name} should name seed {seed}"
            return
    pytest.fail(f"no {kind} in 50 seeds")


def test_a_trimmer_that_deletes_every_copy_is_caught_in_the_act(monkeypatch):
    def keep_none(self, chunk, counted):
        return [], counted

    monkeypatch.setattr(Trimmer, "_choose_keepers", keep_none)
    monkeypatch.setattr(Trimmer, "can_trim", lambda *arguments: True)
    monkeypatch.setattr(Trimmer, "reprieve", lambda *arguments: False)
    violation = first_violation()
    assert violation.kind == "data lost" and "deletes" in violation.story[-1]


def test_an_exception_in_a_core_is_a_violation_that_names_its_place(monkeypatch):
    monkeypatch.setattr(GarbageCollector, "work", lambda self: 1 / 0)
    violation = simulate(Scenario(1)).violation
    assert violation.kind == "bug" and "ZeroDivisionError" in violation.text
    assert "test_checker.py, line" in violation.text


def test_a_standby_whose_database_drifts_is_noticed(monkeypatch):
    apply = Image.apply

    def drift(self, edit):
        apply(self, edit)
        self.db.execute("UPDATE inodes SET owner = ? WHERE name = 'garbage'", (str(id(self)),))

    monkeypatch.setattr(Image, "apply", drift)
    violation = simulate(Scenario(1)).violation
    assert violation.kind == "false alarm" and "was not harmed" in violation.text
