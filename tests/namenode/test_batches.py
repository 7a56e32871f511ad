"""A batch is answered as its requests would have been, one by one."""

from dfswire.errors import AlreadyExists, NotFound, ReadOnly
from dfswire.messages.admin import EnterSafeMode
from dfswire.messages.files import Batch, MakeFolder, Rename, Stat
from dfswire.rpc.client import decode_answers


def outcomes(cluster, *requests, request_id=""):
    batch = Batch(list(requests))
    return decode_answers(batch, cluster.ask(batch, request_id))


def test_a_refusal_touches_neither_earlier_requests_nor_later_ones(cluster):
    requests = MakeFolder("/a", "me"), MakeFolder("/a", "me"), Rename("/a", "/b")
    made, refused, renamed, gone, found = outcomes(cluster, *requests, Stat("/a"), Stat("/b"))
    assert (made, renamed) == (None, None) and found.is_folder
    assert isinstance(refused, AlreadyExists) and refused.filename == "/a"
    assert isinstance(gone, NotFound)


def test_a_retry_is_applied_once_even_across_a_restart(cluster):
    requests = MakeFolder("/a", "me"), Rename("/a", "/b"), Stat("/b")
    first = outcomes(cluster, *requests, request_id="the same")
    cluster.restart()
    cluster.run(2)
    assert outcomes(cluster, *requests, request_id="the same") == first
    assert isinstance(outcomes(cluster, Stat("/a"))[0], NotFound)


def test_safe_mode_refuses_the_changes_and_answers_the_questions(cluster):
    cluster.ask(EnterSafeMode())
    change, question = outcomes(cluster, MakeFolder("/a", "me"), Stat("/"))
    assert isinstance(change, ReadOnly) and question.is_folder


def test_a_batch_of_questions_writes_nothing(cluster):
    before = cluster.db.total_changes()
    outcomes(cluster, Stat("/"), Stat("/missing"), request_id="an id")
    assert cluster.db.total_changes() == before
