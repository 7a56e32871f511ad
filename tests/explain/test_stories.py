"""What goes into a story, and reading the logs backwards, with no process running."""

from types import SimpleNamespace

import pytest

from dfswire import events
from dfswire.clock import Clock
from dfswire.errors import NotRunning
from dfswire.events import LoggedEvent
from dfswire.limits import PAGE_ITEMS
from mrclient.explain import causes
from mrclient.explain.stories import MOST_PAGES_BACK, READ_THROUGH, Bookmark, look_back
from scheduler.core import RecentEvents


def node(name, state):
    return events.NodeChanged(name, state, "")


def copy(target, fragment=None):
    return [
        events.CopyOrdered(1, target, "", "", fragment),
        events.CopyEnded(1, target, 1, "", fragment),
    ]


def trim(name):
    return events.DeletionOrdered(1, name, "")


def blamed(*happenings):
    """For each copy that ended and each trim, the other nodes on whose account it was."""
    happenings = [events.ChunkSealed(1, 1, ("a", "b", "c")), *happenings]
    log = [LoggedEvent(number, 0, event) for number, event in enumerate(happenings)]
    of_chunk = [entry for entry in log if hasattr(entry.event, "chunk")]
    return [
        "".join(sorted(nodes - {entry.event.node}))
        for entry, nodes in causes.weave(of_chunk, causes.troubles(log)).items()
        if isinstance(entry.event, events.CopyEnded | events.DeletionOrdered)
    ]


@pytest.mark.parametrize(
    ("happenings", "expected"),
    [
        ([node("a", "dead"), *copy("d")], ["a"]),
        ([node("x", "dead"), *copy("d")], [""]),
        ([node("a", "stale"), *copy("d")], [""]),
        ([node("a", "dead"), node("a", "live"), *copy("d")], [""]),
        ([node("a", "dead"), *copy("d"), node("b", "dead"), *copy("e")], ["a", "b"]),
        ([node("a", "dead"), *copy("d"), node("d", "dead"), *copy("e")], ["a", "d"]),
        (
            [node("a", "dead"), node("b", "dead"), *copy("d"), *copy("e"), *copy("f")],
            ["ab", "ab", ""],
        ),
        ([node("a", "dead"), *copy("d"), node("a", "live"), trim("b"), trim("c")], ["a", "a", ""]),
        ([node("a", "retiring"), *copy("d"), node("a", "dead"), *copy("e")], ["a", ""]),
        ([events.ReplicaLost(1, "a"), *copy("d")], ["a"]),
        ([events.ReplicaDamaged(1, "a", ""), *copy("d")], ["a"]),
        (
            [*copy("d", 0), *copy("e", 1), node("d", "dead"), node("e", "dead"), *copy("f", 1)],
            ["", "", "e"],
        ),
    ],
)
def test_a_copy_is_put_down_to_the_loss_that_it_makes_good(happenings, expected):
    assert blamed(*happenings) == expected


def logs(**counts):
    found = {name: RecentEvents(Clock(), epoch, {}) for epoch, name in enumerate(counts)}
    for number in range(max(counts.values())):
        for name, count in counts.items():
            if number < count:
                found[name].emit(events.WriteEnded(f"/{name}/{number}", True, ""))
    asked = []

    def ask(daemon, request):
        asked.append(request)
        if daemon not in found:
            raise NotRunning(daemon)
        return found[daemon].page_after(request.after)

    return SimpleNamespace(ask=ask, asked=asked)


@pytest.mark.parametrize("of_namenode", [0, 1, 300, PAGE_ITEMS, 2 * PAGE_ITEMS + 1])
@pytest.mark.parametrize("of_scheduler", [0, PAGE_ITEMS + 1])
def test_looking_back_meets_each_event_once_and_in_order(of_namenode, of_scheduler):
    daemons, bookmark, told = logs(namenode=of_namenode, scheduler=of_scheduler), Bookmark(), []
    while bookmark != READ_THROUGH:
        page, bookmark = look_back(daemons, bookmark, 300)
        assert len(page) <= 300
        told[:0] = page
    assert len(told) == len(set(told)) == of_namenode + of_scheduler
    assert told == sorted(told, key=lambda entry: entry.time)


def test_one_look_has_a_bounded_cost_and_the_next_goes_on():
    def only_the_first(page):
        return [entry for entry in page if entry.number == 1]

    daemons = logs(namenode=(MOST_PAGES_BACK + 1) * PAGE_ITEMS)
    page, bookmark = look_back(daemons, Bookmark(), 10, only_the_first)
    assert page == [] and len(daemons.asked) == MOST_PAGES_BACK + 1
    page, bookmark = look_back(daemons, bookmark, 10, only_the_first)
    assert [entry.event.path for entry in page] == ["/namenode/0"]
