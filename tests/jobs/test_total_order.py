"""`--total-order` on a real cluster."""

import json
import random

from tests.support.jobs import pairs, write_job

BY_COUNT = """
    def steps(self):
        return [
            MRStep(mapper=self.words, reducer=self.total),
            MRStep(mapper=self.by_count, reducer=self.each),
        ]

    def words(self, _, line):
        return ((word, 1) for word in line.split())

    def total(self, word, ones):
        yield word, sum(ones)

    def by_count(self, word, count):
        self.increment_counter("mine", "words")
        yield f"{count:04}", 1 // (word != "bad") and word

    def each(self, count, words):
        return ((count, word) for word in words)
"""


def parts_of(fs, folder):
    names = [name for name in fs.listdir(folder) if name != "_SUCCESS"]
    return [fs.open_unbuffered(f"{folder}/{name}").readall() for name in names]


def test_sorted_input_gives_even_parts_and_the_same_bytes_as_inline(dfs, fs, folder, tmp_path):
    body = """
        def mapper(self, _, line):
            yield line, 1

        def reducer(self, line, ones):
            yield line, sum(ones)
    """
    rng = random.Random(0)
    lines = sorted(rng.randbytes(150).hex() for _ in range(30_000))
    dfs("put", "--chunk-size", "1M", "-", f"{folder}/in", stdin="\n".join(lines).encode())
    command = "run", write_job(tmp_path, body), f"{folder}/in", "--total-order", "--reducers", 4
    result = dfs(*command, "-o", f"{folder}/out", "--report", "r.json")
    dfs(*command, "-r", "inline", "-o", "out")

    parts = parts_of(fs, f"{folder}/out")
    assert parts == [part.read_bytes() for part in sorted(tmp_path.glob("out/part-*"))]
    assert [line for line, _ in pairs(b"".join(parts).decode())] == lines
    assert all(7000 < part.count(b"\n") < 8000 for part in parts)
    counted = json.loads((tmp_path / "r.json").read_text())["counters"]["minidfs"]
    assert counted["map input records"] == 30_000
    assert counted["records sampled for key ranges"] < 10_000
    assert "of 9 map tasks" in result.err and "step" not in result.err


def test_the_last_of_several_steps_is_ordered_and_keeps_its_number(dfs, tmp_path):
    text = "".join(f"w{n} " * n + "\n" for n in range(1, 40)).encode()
    job = write_job(tmp_path, BY_COUNT)
    result = dfs("run", job, "--total-order", "--reducers", 3, "--report", "r.json", stdin=text)
    assert pairs(result.out) == [(f"{n:04}", f"w{n}") for n in range(1, 40)]
    assert "step 2" in result.err and "step 3" not in result.err and "of 3:" not in result.err

    report = json.loads((tmp_path / "r.json").read_text())
    assert report["counters"]["mine"] == {"words": 39} and len(report["step_counters"]) == 2
    won = [(a["step"], a["kind"]) for a in report["attempts"] if a["state"] == "succeeded"]
    assert won == [(0, "map"), *[(0, "reduce")] * 3, *[(1, "map")] * 3, *[(1, "reduce")] * 3]
    assert dfs.json("job", "show", report["job"]) == report


def test_a_mapper_that_fails_on_the_sample_is_blamed_under_its_own_step(dfs, tmp_path):
    job = write_job(tmp_path, BY_COUNT)
    result = dfs("run", job, "--total-order", "--reducers", 2, stdin=b"a bad word", status=1)
    assert "of step 2 (sampling keys) failed 4 times" in result.err
    assert "ZeroDivisionError" in result.err and '"bad"' in result.err
