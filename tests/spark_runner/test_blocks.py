from io import BytesIO

import pytest

from dfswire.messages.tasks import InputFile
from mrclient.engine.input.lines import read_blocks
from mrclient.engine.input.splits import plan_splits
from mrclient.spark import blocks

TEXT = b"one\ntwo\n\na line that is longer than several blocks\nx\ny\nno newline"


@pytest.mark.parametrize("maps", [1, 2, 7, len(TEXT)])
def test_each_split_gets_all_the_blocks_that_its_lines_need(maps, monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 3)
    file = InputFile("text", "spark:text", len(TEXT))
    splits = plan_splits([(file, [file.size])], maps)
    address = blocks.readers_of(splits)
    for block in reversed(list(blocks.blocks_of_lines(BytesIO(TEXT), file.path))):
        for index, delivered in address(block):
            blocks.write_block(delivered, tmp_path / str(index))

    read = b""
    for index, (piece,) in enumerate(splits):
        with (tmp_path / str(index)).open("rb") as copy:
            read += b"".join(lines.data for lines in read_blocks(copy, piece))
    assert read == TEXT
