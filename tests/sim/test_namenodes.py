"""The NameNodes run alone, and the checker of their clients' history."""

from collections import Counter
from contextlib import closing
from math import inf

import pytest

from dfslab.sim.checks.linearizability import Operation, first_impossible
from dfslab.sim.consensus.clients import LISTING, apply_to_names
from dfslab.sim.consensus.run import ConsensusRun
from dfslab.sim.run import simulate, sweep
from dfslab.sim.scenario import Scenario
from dfslab.sim.world.timeline import Process
from dfswire.errors import BadRequest
from dfswire.messages.files import MakeFolder, Remove, Rename
from dfswire.messages.namenodes import SetNameNodes

MAKE, MAKE_TOO, REMOVE = MakeFolder("/a", "ann"), MakeFolder("/a", "bob"), Remove("/a")
THERE, GONE = "/a by ann", "nothing"

# Each operation is a request, when it was called, when it was answered, and the answer.
POSSIBLE = {
    "one after another": [(MAKE, 0, 1, "done"), (MAKE_TOO, 2, 3, "AlreadyExists")],
    "a read sees a change before its reply": [(MAKE, 0, 9, "done"), (LISTING, 1, 2, THERE)],
    "a slow read misses a change": [(MAKE, 1, 2, "done"), (LISTING, 0, 9, GONE)],
    "an unanswered change never happens": [(MAKE, 0, inf, None), (LISTING, 1, 2, GONE)],
    "an unanswered change happens late": [
        (MAKE, 0, inf, None),
        (LISTING, 1, 2, GONE),
        (LISTING, 3, 4, THERE),
    ],
    "the later call comes first": [
        (Rename("/a", "/b"), 0, 2, "done"),
        (MAKE, 1, 3, "done"),
        (LISTING, 4, 5, "/b by ann"),
    ],
}
# In each of these, the last answer is the first that cannot be.
IMPOSSIBLE = {
    "a stale read": [(MAKE, 0, 1, "done"), (LISTING, 2, 3, GONE)],
    "a read from the future": [(MAKE, 2, inf, None), (LISTING, 0, 1, THERE)],
    "two winners": [(MAKE, 0, 2, "done"), (MAKE_TOO, 1, 3, "done")],
    "a retry that meets itself": [(MAKE, 0, 1, "AlreadyExists")],
    "a change is seen and then undone": [
        (MAKE, 0, inf, None),
        (LISTING, 1, 2, THERE),
        (LISTING, 3, 4, GONE),
    ],
    "an unanswered change happens twice": [
        (MAKE, 0, inf, None),
        (REMOVE, 1, 2, "done"),
        (LISTING, 3, 4, THERE),
    ],
    "a refused change happens": [
        (REMOVE, 0, 1, "NotFound"),
        (MAKE, 2, 3, "done"),
        (LISTING, 4, 5, GONE),
    ],
}


@pytest.mark.parametrize("name", [*POSSIBLE, *IMPOSSIBLE])
def test_the_checker_names_the_first_answer_that_no_order_explains(name):
    history = [Operation("client", *row) for row in (POSSIBLE | IMPOSSIBLE)[name]]
    wrong = first_impossible(history, frozenset(), apply_to_names)
    assert wrong is (history[-1] if name in IMPOSSIBLE else None)


def test_the_first_seeds_pass_and_reach_every_rare_path():
    reached, faults = Counter(), Counter()
    for figures, violation, _ in sweep(Scenario(1, faults="namenodes"), range(1, 61)):
        assert violation is None, figures.seed
        reached.update(figures.reached)
        faults.update(figures.faults)
    assert set(reached) >= {"copy", "doubt", "truncation", "promotion", "removal", "read-only"}
    assert set(faults) >= {"crash", "power-cut", "pause", "partition", "loss", "rot", "full-disk"}


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_seed_gives_the_same_run_again(count):
    scenario = Scenario(7, namenodes=count, faults="namenodes")
    assert simulate(scenario) == simulate(scenario)


def test_options_that_would_have_no_effect_are_refused():
    with pytest.raises(BadRequest, match="runs the NameNodes alone"):
        simulate(Scenario(1, nodes=6, faults="namenodes"))


@pytest.mark.parametrize(("dead", "voters"), [("nn3", ["nn1"]), ("nn1", ["nn1", "nn2", "nn3"])])
def test_shrinking_while_a_member_is_dead_never_costs_the_majority(dead, voters):
    with closing(ConsensusRun(Scenario(1, namenodes=3, faults="namenodes"))) as run:
        run.director.kill()  # The test directs, and injects no other fault.
        namenodes, timeline, director = run.namenodes, run.site.timeline, Process(run.site.timeline)

        async def direct():
            namenodes.start()
            await namenodes.ask("client", LISTING)
            namenodes.hosts[dead].crash()
            await timeline.sleep(3)
            await namenodes.ask("client", SetNameNodes(1))
            await timeline.sleep(3)
            await namenodes.ask("client", MakeFolder("/last", "ann"))

        director.spawn(direct())
        while not director.is_idle:
            assert timeline.now_s < 30
            timeline.step()
        assert namenodes.leader.member.raft.log.roster.voters == voters
