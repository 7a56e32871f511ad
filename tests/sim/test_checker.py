"""The checker finds what a missing safeguard leads to. Bugs in the cores are in tests/planted."""

import pytest

from dfslab.sim.run import first_harmful_seed, simulate, sweep
from dfslab.sim.scenario import Scenario
from namenode.metadata.image import Image
from namenode.namespace.garbage import GarbageCollector
from namenode.repair.excess import Trimmer
from namenode.repair.redundancy import Scheme

FULL = pytest.mark.full


def first_violation():
    return next(o.violation for o in sweep(Scenario(0), range(1, 301)) if o.violation)


@pytest.mark.parametrize(
    ("safeguard", "kind", "cause"),
    [
        pytest.param("rack-awareness", "data lost", "a fire destroys rack", marks=FULL),
        ("fsync", "data lost", "only in its page cache"),
        pytest.param("generation-stamps", "data lost", "left from a broken pipeline", marks=FULL),
        ("safe-mode", "wrong answer", "is elected for term"),
        pytest.param("atomic-commit", "wrong answer", "moving part 1", marks=FULL),
        pytest.param("fencing", "wrong answer", "off from the other NameNodes", marks=FULL),
        ("quorum", "wrong answer", "is elected for term 2"),
    ],
)
def test_without_a_safeguard_there_is_harm_that_it_prevents(safeguard, kind, cause):
    seed = first_harmful_seed(Scenario(0, without=safeguard))
    violation = simulate(Scenario(seed, without=safeguard)).violation
    assert violation.kind == kind and cause in "\n".join(violation.story)
    assert simulate(Scenario(seed)).violation is None


def test_a_trimmer_that_deletes_every_copy_is_caught_in_the_act(monkeypatch):
    monkeypatch.setattr(Scheme, "keepers", lambda *arguments: [])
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
