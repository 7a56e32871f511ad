"""The edit log in words, with no process running."""

from contextlib import closing
from random import Random

import apsw
import pytest

from dfswire.clock import Clock
from dfswire.events import WriteEnded
from dfswire.messages import Refusal
from dfswire.messages.files import Batch, MakeFolder, Remove, Stat
from dfswire.messages.namenodes import Edit, Position, ReadEdits, Roster, Seat
from mrclient.files.admin import latest_edits
from namenode.edit_words import MOST_PHRASES, MOST_ROWS, add_to_summary, page_of_edits
from namenode.metadata.database import create_tables
from namenode.metadata.edit_log import EditLog, Promises
from namenode.metadata.events import StoredEvents
from namenode.metadata.folder import Folder
from namenode.metadata.founding import voting_seats

SEATS = voting_seats(["nn1", "nn2"], Random(1))


@pytest.fixture
def log(tmp_path):
    with closing(Folder(tmp_path, "cluster")) as folder:
        log = EditLog(folder, "cluster", Promises(1))
        log.restart_at(Position(1, 10), Roster(SEATS, 3))
        yield log


def add(log, term=1, **fields):
    log.append([Edit(Position(term, log.last.index + 1), 0, **fields)])


def changeset_of(events):
    with closing(apsw.Connection(":memory:")) as db:
        create_tables(db, "cluster", "owner", 0)
        session = apsw.Session(db, "main")
        session.attach()
        for event in events:
            StoredEvents(db, Clock()).emit(event)
        return session.changeset()


def test_only_committed_edits_are_told_and_each_kind_has_its_words(log):
    add(log, term=2)
    add(log, term=2, roster=Roster((*SEATS, Seat("nn3", 7)), 3))
    add(log, term=2, roster=Roster((*SEATS, Seat("nn3", 7, votes=True)), 3))
    add(log, term=2, roster=Roster(SEATS, 1))
    add(log, term=2, is_checkpoint=True)
    add(log, term=2, changes=changeset_of([WriteEnded("/b", True, "")]), summary=("made /a",))
    add(log, term=2, summary=("undecided",))
    page = page_of_edits(log, 16, ReadEdits(100))
    assert page.first_kept == 11 and page.edits[-1].rows == {"events": 1}
    assert [(edit.index, edit.text.partition(":")[0]) for edit in page.edits] == [
        (11, "began term 2"),
        (12, "nn3 got a seat with no vote"),
        (13, "nn3 became a voter"),
        (14, "asked for 1 NameNode; nn3 left the members"),
        (15, "a checkpoint"),
        (16, "made /a; published /b"),
    ]
    assert page_of_edits(log, 16, ReadEdits(1, before=99)).edits == page.edits[-1:]


def test_huge_edits_come_in_short_words_and_in_pages(log):
    changes = changeset_of(WriteEnded(f"/{n}", True, "") for n in range(MOST_ROWS + 1))
    for _ in range(3):
        add(log, changes=changes)
    pages = []

    class Client:
        def ask(self, request):
            pages.append(page_of_edits(log, log.last.index, request))
            return pages[-1]

    edits = latest_edits(Client(), 10**6).edits
    assert [edit.index for edit in edits] == [11, 12, 13] and len(pages) == 3
    assert edits[0].text.count("published") == MOST_PHRASES and edits[0].text.endswith("and more")


def test_a_summary_is_bounded_and_leaves_out_what_was_refused():
    summary = []
    long = [MakeFolder("/" + "x" * 4000, "me")] * 100
    answers = [b"", Refusal("NotFound", ""), *[b""] * 100]
    add_to_summary(summary, Batch([Stat("/"), Remove("/nothing"), *long]), answers)
    assert [phrase[:8] for phrase in summary] == ["made fol"] * MOST_PHRASES + ["and more"]
    assert len("".join(summary)) < 1000
