import gzip

import pytest

from dfswire.errors import JobError
from tests.support.jobs import WORD_COUNT, write_job


def stages(out):
    """Each stage's rows by its name, with runs of spaces squeezed."""
    blocks = (block.splitlines() for block in out.split("\n\n"))
    return {b[0].split(":")[0]: [" ".join(row.split()) for row in b[1:]] for b in blocks}


def test_each_stage_is_shown_for_each_task(run):
    result = run(
        WORD_COUNT, b"a b a\nb c\n", "--trace", "--maps=2", "--reducers=2", "--total-order"
    )
    assert stages(result.out) == {
        "Trace of Job on all of the input (2 lines).": [],
        "SPLITS": ["map 0 from in.txt", "| a b a", "map 1 from in.txt", "| b c"],
        "PAIRS": ['map 0 ("a", 1) ("b", 1) ("a", 1)', 'map 1 ("b", 1) ("c", 1)'],
        "COMBINED": ['map 0 ("a", 2) ("b", 1)', 'map 1 ("b", 1) ("c", 1)'],
        "GROUPED": ['reducer 0 "a" -> [2]', '"b" -> [1, 1]', 'reducer 1 "c" -> [1]'],
        "REDUCED": ['reducer 0 "a" 2', '"b" 2', 'reducer 1 "c" 1'],
    }


def test_a_big_input_gives_the_start_of_each_file_and_says_so(run, tmp_path):
    files = {"a.gz": gzip.compress(b"a " * 500 + b"\na\n" * 50_000), "b": b"b\n" * 3}
    out = run(WORD_COUNT, files, "--trace", "-o", "out").out
    assert "only the start of the input: 20 lines" in out
    assert "from a.gz" in out and out.count("| b") == 3
    assert max(map(len, out.splitlines())) <= 100
    assert not (tmp_path / "out").exists()


def test_control_characters_are_escaped_at_every_stage(run):
    body = """
        from mrclient.jobs.protocol import RawProtocol
        INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = RawProtocol
        def mapper(self, _, line):
            yield line, line
        def reducer(self, key, values):
            yield key, max(values)
    """
    out = run(body, {"in\x07": b"\x1b[2J\x9b\n"}, "--trace").out
    assert out.replace("\n", "").isprintable() and out.count("\\x1b[2J") == 7


def test_steps_are_shown_as_far_as_the_job_gets(run, capsys):
    body = """
        def steps(self):
            return [MRStep(mapper=self.parse), MRStep(reducer=self.invert)]
        def parse(self, _, line):
            yield line, int(line)
        def invert(self, key, values):
            yield key, 1 / sum(values)
    """
    out = run(body, b"4\n", "--trace").out
    assert "Step 2 of 2" in out and "There is no reducer" in out and "COMBINED" not in out
    assert stages(out)["REDUCED"] == ['reducer 0 "4" 0.25']
    with pytest.raises(JobError, match=r'(?s)1 / sum\(values\).*the key "0"'):
        run(body, b"0\n", "--trace")
    assert stages(capsys.readouterr().out)["GROUPED"] == ['reducer 0 "0" -> [0]']


def test_input_in_the_dfs_is_traced_and_checked_without_a_job(dfs, fs, folder, tmp_path):
    dfs("put", "-", f"{folder}/in", stdin=b"to be\n")
    jobs = dfs.json("job", "list")
    job = write_job(tmp_path, WORD_COUNT)
    out = dfs("run", job, folder, "--trace", "--check", "-o", f"{folder}/out").out
    assert '"be" -> [1]' in out and "Nothing changed the answer" in out
    assert dfs.json("job", "list") == jobs and fs.listdir(folder) == ["in"]
