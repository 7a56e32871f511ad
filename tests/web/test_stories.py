"""Pages of stories, live and recorded, from the NameNode's core."""

import pytest

from dfslab.web.replay.recorder import Recorder, Step
from dfslab.web.views import stories
from dfslab.web.views.jobs import JobWatch
from dfslab.web.views.stories import Chronicler, Subject, story_page
from dfswire.errors import NotFound, NotRunning, PermissionDenied
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.files import AbortWrite, Rename
from mrclient.explain.stories import story_of_node
from tests.namenode.cluster import CHUNK, SteppedCluster


class Source:
    """A `ClusterSource` with a NameNode only."""

    def __init__(self, cluster):
        self._cluster = cluster

    def ask(self, daemon, request):
        if daemon != "namenode":
            raise NotRunning(daemon)
        return self._cluster.ask(request)

    def process(self, daemon):
        return ""

    def settings(self):
        return self._cluster.settings

    def now(self):
        return 0


def page_of(cluster, **subject):
    source = Source(cluster)
    return story_page(source, JobWatch(source), Subject(**subject))


def told(cluster, **subject):
    """All pages, joined."""
    lines, page = [], None
    while page is None or page.earlier:
        page = page_of(cluster, **subject, before=page.earlier if page else "")
        assert len(page.lines) <= stories.PAGE_LINES
        lines[:0] = page.lines
    return lines


@pytest.fixture(autouse=True)
def _short_pages(monkeypatch):
    monkeypatch.setattr(stories, "PAGE_LINES", 7)


@pytest.fixture
def cluster():
    return SteppedCluster()


def test_a_death_and_its_copies_are_in_both_stories_and_no_others_are(cluster):
    cluster.put_on("/hit", "r1n1 r2n1 r2n2")
    cluster.put_on("/later", "r3n1 r2n1 r2n2")
    for victim in "r1n1", "r3n1":
        cluster.kill(victim)
        cluster.settle()

    def kinds(**subject):
        lines = told(cluster, **subject)
        start = next(n for n, line in enumerate(lines) if line.text.startswith("r1n1 is dead"))
        return [(line.kind, line.name) for line in lines[start:]][:4]

    copied = [(kind, "chunk 1 of /hit") for kind in ("CopyOrdered", "CopyEnded")]
    assert kinds(node="r1n1") == kinds(path="/hit", node="r1n1") == [("NodeChanged", ""), *copied]
    assert kinds(path="/hit")[:3] == kinds(node="r1n1")
    assert not any("r1n1 is dead" in line.text for line in told(cluster, path="/later"))
    whole = story_of_node(Source(cluster), "r1n1")
    assert [line.number for line in told(cluster, node="r1n1")] == [e.number for e in whole]


def test_a_recording_has_the_stories_that_the_cluster_would_have_told(cluster):
    chronicler, lines = Chronicler(Source(cluster)), []
    cluster.put("/draft", 5 * CHUNK)
    cluster.put("/other", 3 * CHUNK)
    lines += chronicler.poll()
    cluster.ask(Rename("/draft", "/f"))
    cluster.kill("r1n1", "r1n2")
    cluster.settle()
    cluster.revive("r1n1")
    cluster.settle()
    lines = chronicler.in_stories(lines + chronicler.poll())
    for name, subject in {
        "file /f": {"path": "/f"},
        "file /other": {"path": "/other"},
        f"chunk {CHUNK} /f": {"path": "/f", "offset": CHUNK},
        **{f"node {node}": {"node": node} for node in cluster.nodes},
    }.items():
        live = [line.number for line in told(cluster, **subject)]
        assert live and [line.number for line in lines if name in line.stories] == live, name


def test_a_death_is_still_tied_to_chunks_whose_writing_is_forgotten(cluster):
    cluster.put_on("/copied", "r1n1 r2n1 r2n2")
    cluster.put_on("/lost", "r1n1")
    cluster.db.execute("DELETE FROM events")
    recorder = Recorder(Source(cluster))
    recorder.tell(Step("plain", "the start"))
    cluster.kill("r1n1")
    cluster.settle()
    recorder.end(Step("plain", "the end"))
    recorded = recorder.recording("title").lines
    for name, subject, kinds in (
        ("file /copied", {"path": "/copied"}, ["NodeChanged", "CopyOrdered", "CopyEnded"]),
        ("file /lost", {"path": "/lost"}, ["NodeChanged"]),
        ("node r1n1", {"node": "r1n1"}, ["NodeChanged", "NodeChanged", "CopyOrdered", "CopyEnded"]),
    ):
        assert [line.kind for line in told(cluster, **subject)] == kinds
        assert [line.kind for line in recorded if name in line.stories] == kinds
    assert not page_of(cluster, path="/copied").is_complete


def test_a_long_file_is_told_in_parts_and_any_chunk_can_be_picked(cluster):
    cluster.put("/f", (PAGE_ITEMS + 2) * CHUNK, replication=1)
    first = page_of(cluster, path="/f")
    assert (len(first.chunks), first.next_start) == (PAGE_ITEMS, PAGE_ITEMS * CHUNK)
    rest = page_of(cluster, path="/f", start=first.next_start)
    assert [number for number, _ in rest.chunks] == [PAGE_ITEMS + 1, PAGE_ITEMS + 2]
    assert not rest.next_start
    last = told(cluster, path="/f", offset=rest.chunks[-1][1])
    assert {line.name for line in last} == {f"chunk {PAGE_ITEMS + 2} of /f"}
    with pytest.raises(NotFound, match="none of its chunks starts at byte 5"):
        page_of(cluster, path="/f", offset=5)


def test_a_write_that_was_given_up_has_a_story(cluster):
    cluster.ask(AbortWrite(cluster.begin("/f").lease))
    assert [line.text for line in told(cluster, path="/f")] == [
        "/f is not written: its writer gave up"
    ]


def test_a_user_sees_a_death_with_only_their_own_copies(cluster):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    ada.put("/user/ada/secret", 6 * CHUNK)
    bob.put("/user/bob/own", 6 * CHUNK)
    cluster.kill(victim := min(cluster.holders("/user/bob/own")))
    cluster.settle()
    for subject in {}, {"node": victim}:
        lines = told(bob, **subject)
        assert {line.place.path for line in lines if line.chunk} == {"/user/bob/own"}
        assert "CopyEnded" in {line.kind for line in lines} and "secret" not in repr(lines)
    with pytest.raises(PermissionDenied):
        page_of(bob, path="/user/ada/secret")
