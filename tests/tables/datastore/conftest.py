import pickle
from itertools import pairwise

import polars as pl
import pytest

from dfswire.messages.tasks import Piece
from mrclient.tables.datastore.datastore import datastore
from mrclient.tables.datastore.source import NeedsSurvey


@pytest.fixture
def store(tmp_path):
    """A datastore over a file with this content."""

    def make(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return datastore(path, **options)

    return make


@pytest.fixture
def as_tasks():
    """Reads as a job would, with every file cut at `cuts`. Gives the table and the last source."""

    def read(store, cuts, columns=None, source=None):
        pieces = [
            Piece(file, start, end)
            for file, _ in store.files
            for start, end in pairwise([0, *(cut for cut in cuts if cut < file.size), file.size])
        ]

        def each(work):
            for piece in pieces:
                with store.open(piece.file) as stream:
                    yield work(stream, piece)

        def read_with(source):
            parts = each(lambda stream, piece: list(source.batches(stream, piece, columns)))
            batches = [batch for part in parts for batch in part]
            assert all(batch.height for batch in batches)
            return pl.concat(batches or [pl.DataFrame(schema=source.schema)]), source

        source = pickle.loads(pickle.dumps(source or store.source))
        try:
            return read_with(source)
        except NeedsSurvey:
            assert not source.is_settled
            surveys = pickle.loads(pickle.dumps(list(each(source.survey))))
            return read_with(pickle.loads(pickle.dumps(source.settled(reversed(surveys)))))

    return read
