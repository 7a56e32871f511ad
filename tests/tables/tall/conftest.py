import polars as pl
import pytest

from mrclient import datastore, tall
from mrclient.tables.datastore.text_source import TextSource
from mrclient.tables.tall import barriers, blocks, passes, sort
from tests.tables.tall.random_tables import Draw


@pytest.fixture
def table_of(tmp_path):
    """Makes a tall table of a local file, from CSV text or from a DataFrame."""
    made = []

    def make(data, **options):
        is_frame = isinstance(data, pl.DataFrame)
        name = f"part-{len(made):05}.parquet" if is_frame else f"table-{len(made)}.csv"
        made.append(tmp_path / name)  # In a part of ours, NaN stays a float.
        data.write_parquet(made[-1]) if is_frame else made[-1].write_text(data)
        return tall(datastore(made[-1], **options))

    return make


@pytest.fixture
def reads(monkeypatch):
    """The columns and height of every batch that this process reads from text."""
    seen, batches = [], TextSource.batches

    def watched(*arguments):
        for batch in batches(*arguments):
            seen.append((tuple(batch.columns), batch.height))
            yield batch

    monkeypatch.setattr(TextSource, "batches", watched)
    return seen


@pytest.fixture
def little_memory(monkeypatch):
    """Call it to make a few dozen rows spill, merge in stages, and stay out of the client."""

    def shrink():
        monkeypatch.setattr(blocks, "FRAME_OVERHEAD_BYTES", 1)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 400)
        monkeypatch.setattr(sort, "MEMORY_BYTES", 1200)
        monkeypatch.setattr(sort, "FAN_IN", 3)
        monkeypatch.setattr(passes, "SMALL_BYTES", 300)
        monkeypatch.setattr(passes, "PEEK_ROWS", 10)
        monkeypatch.setattr(barriers, "range_count", lambda table: 3)

    return shrink


@pytest.fixture
def d(seed, tmp_path, little_memory):
    """The seed's random table. Odd seeds get little memory."""
    draw = Draw(seed, tmp_path)
    if seed % 2:
        little_memory()
    return draw
