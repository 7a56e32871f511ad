import io
import random
from itertools import pairwise

import pytest

from dfswire.messages.tasks import InputFile, Piece
from mrclient.engine.input import lines
from mrclient.engine.input.splits import HANDFUL, plan_splits
from mrclient.engine.schedule import splits_of
from mrclient.engine.settings import MIN_SPLIT_BYTES, step_from


def chunked(name, size, chunk_size):
    sizes = [min(chunk_size, size - start) for start in range(0, size, chunk_size)]
    return InputFile(name, name, size), sizes


def ranges(splits):
    return [[(piece.start, piece.end) for piece in split] for split in splits]


def awkward_text(rng):
    bodies = [b"", b"a", "é€😀".encode(), b"\xff latin", b"in\rside", b"long" * 12, b"\x0b\x1c"]
    ends = [b"\n", b"\r\n", b"\r\r\n"]
    text = b"".join(rng.choice(bodies) + rng.choice(ends) for _ in range(rng.randrange(1, 9)))
    return text + rng.choice([b"", b"no last newline", b"\r"])


def read_lines(text, cuts):
    file = InputFile("f", "f", len(text))
    return [
        line
        for start, end in pairwise([0, *cuts, len(text)])
        for block in lines.read_blocks(io.BytesIO(text), Piece(file, start, end))
        for line in block.text_lines()
    ]


@pytest.mark.parametrize("seed", range(40))
def test_classic_18_each_line_is_read_once_wherever_the_cuts_fall(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", rng.choice([1, 7, 4096]))
    text = awkward_text(rng)
    expected = [lines.decode_text(line.rstrip(b"\r\n")) for line in io.BytesIO(text)]
    for offset in range(1, len(text) + 1):
        assert read_lines(text, [offset]) == expected
        assert read_lines(text, range(offset, len(text), offset)) == expected


def test_a_piece_inside_a_long_line_reads_no_further_than_its_end():
    stream = io.BytesIO(b"x" * 1000 + b"\n")
    assert list(lines.read_blocks(stream, Piece(InputFile("f", "f", 1001), 10, 20))) == []
    assert stream.tell() == 20


@pytest.mark.parametrize(
    ("name", "size", "sizes"),
    [
        ("a", 19, [19]),
        ("a", 20, [10, 10]),
        ("a", 90, [30, 30, 30]),
        ("a", 205, [50, 50, 50, 50, 5]),
        ("a", 300, [100, 100, 100]),
        ("a.gz", 90, [90]),
    ],
)
def test_an_input_of_few_chunks_is_cut_so_that_several_cores_have_work(name, size, sizes):
    splits = plan_splits([chunked(name, size, 100)], None, min_split_bytes=10)
    assert [piece.end - piece.start for (piece,) in splits] == sizes


@pytest.mark.parametrize(
    ("settings", "maps", "splits"),
    [({}, None, 3), ({}, 1, 1), ({MIN_SPLIT_BYTES: "67108864"}, None, 1)],
)
def test_a_job_can_still_have_one_map_for_each_chunk(settings, maps, splits):
    files = [chunked("a", 14_000_000, 64 << 20)]
    assert len(splits_of(step_from(settings, 1, maps), files)) == splits


def test_with_no_least_size_each_chunk_is_a_split():
    assert ranges(plan_splits([chunked("f", 25, 10)], None)) == [[(0, 10)], [(10, 20)], [(20, 25)]]
    assert len(plan_splits([chunked("f", 100_000, 1000)], None)) == 100


@pytest.mark.parametrize("seed", range(30))
def test_any_number_of_maps_covers_the_input_in_order(seed):
    rng = random.Random(seed)
    files = [chunked(f"f{i}", rng.randrange(1, 60), rng.randrange(1, 30)) for i in range(3)]
    every_byte = [(file.name, at) for file, _ in files for at in range(file.size)]
    chunk_sizes = {file.name: sizes[0] for file, sizes in files}
    for maps in range(1, len(every_byte) + 3):
        splits = plan_splits(files, maps)
        pieces = [piece for split in splits for piece in split]
        assert len(splits) == min(maps, len(every_byte))
        assert [(p.file.name, at) for p in pieces for at in range(p.start, p.end)] == every_byte
        if maps >= sum(len(sizes) for _, sizes in files):
            for piece in pieces:
                size = chunk_sizes[piece.file.name]
                assert piece.start // size == (piece.end - 1) // size


def test_fewer_maps_than_chunks_share_them_evenly():
    assert ranges(plan_splits([chunked("f", 60, 10)], 2)) == [[(0, 30)], [(30, 60)]]


@pytest.mark.parametrize("maps", [None, 1, 50])
def test_a_compressed_file_is_never_cut(maps):
    assert ranges(plan_splits([chunked("f.gz", 100, 10)], maps)) == [[(0, 100)]]


def test_many_small_files_are_packed_but_a_handful_are_not():
    small = [chunked(f"f{i}", 4096, 1 << 20) for i in range(2000)]
    assert len(plan_splits(small[:HANDFUL], None)) == HANDFUL

    files = [*small[:999], chunked("big", 2 << 20, 1 << 20), *small[999:]]
    splits = plan_splits(files, None)
    names = [[piece.file.name for piece in split] for split in splits]
    assert len(splits) <= HANDFUL + 3
    assert names.count(["big"]) == 2
    assert list(dict.fromkeys(n for split in names for n in split)) == [f.name for f, _ in files]


def test_empty_input_still_makes_one_split():
    assert ranges(plan_splits([chunked("a", 0, 1), chunked("b", 0, 1)], 5)) == [[(0, 0)]]
    assert plan_splits([], None) == [()]
