import random
import re
import sys

import pytest

from dfswire.errors import JobError
from mrclient.jobcheck.check import difference
from tests.support.clusters import Command

_rng = random.Random(0)
READINGS = "".join(f"k{_rng.randrange(8)} {_rng.uniform(1, 99):.2f}\n" for _ in range(90)).encode()
MAPPER = """
def mapper(self, _, line):
    key, value = line.split()
    yield key, float(value)
"""
GLOBAL_MAXIMUM = """
best = 0
def reducer(self, key, values):
    self.best = max(self.best, *values)
def reducer_final(self):
    yield "best", self.best
"""
FIRST = "def reducer(self, key, values): yield key, next(values)\n"
SUM = "def reducer(self, key, values): yield key, sum(values)\n"
MEAN = """
def reducer(self, key, values):
    values = list(values)
    yield key, round(sum(values) / len(values), 2)
"""

FAULTY = {
    "mean in a combiner": (MEAN + "combiner = reducer", "combiner", "mean of means"),
    "counting combined values": (
        "def reducer(self, key, values): yield key, len(list(values))\ncombiner = reducer",
        "combiner",
        "counting values",
    ),
    "combiner that changes the shape": (
        "def combiner(self, key, values): yield key, [max(values)]\n"
        "def reducer(self, key, values): yield key, max(v[0] for v in values)",
        "combiner",
        "not subscriptable",
    ),
    "global maximum": (GLOBAL_MAXIMUM, "reducers", "global maximum"),
    "first value": (FIRST, "value order", "first or last value"),
    "first value, combined": (FIRST + "combiner = reducer", "value order", "first or last value"),
    "line numbers": (
        "n = 0\ndef mapper(self, _, line):\n    self.n += 1\n    yield line, self.n",
        "splits",
        "keeps state",
    ),
    "line numbers in a global": (
        "seen = []\ndef mapper(self, _, line):\n    self.seen.append(1)\n"
        "    yield line, len(self.seen)",
        "splits",
        "keeps state",
    ),
    "chance": ("def reducer(self, key, _): yield key, random.random()", "chance", "random numbers"),
}
SOUND = {
    "sum of floats": SUM + "combiner = reducer",
    "rounded mean": MEAN,
    "first of sorted values": FIRST + "SORT_VALUES = True",
    "global maximum in one reducer": GLOBAL_MAXIMUM + "JOBCONF = {'mapred.reduce.tasks': 1}",
    "every value on a line": "def reducer(self, key, values): return ((key, v) for v in values)",
    "a dict": "def reducer(self, key, values): yield key, dict.fromkeys(map(str, values))",
    "no reducer": "",
    "combining in the mapper": SUM + "n = 0\ndef mapper(self, _, line): self.n += 1\n"
    "def mapper_final(self): yield 'lines', self.n",
}


def changed(out):
    return re.findall(r"^  (\w[\w ]*?) +CHANGES", out, re.MULTILINE)


@pytest.mark.parametrize("fault", FAULTY)
def test_a_fault_is_put_down_to_its_own_cause(run, fault):
    body, subject, explanation = FAULTY[fault]
    result = run(MAPPER + body, READINGS, "--check")
    assert (changed(result.out), result.status) == ([subject], 1)
    assert explanation in " ".join(result.out.split())


@pytest.mark.parametrize("job", SOUND)
def test_a_sound_job_passes(run, job):
    result = run(MAPPER + SOUND[job], READINGS, "--check")
    assert (changed(result.out), result.status) == ([], 0)


def test_the_example_shows_one_key_both_ways(run):
    out = run(MAPPER + MEAN + "combiner = reducer", b"a 1\na 2\na 9\nb 5\nb 5\n", "--check").out
    assert re.search(r'no combiner: +"a"  4\.0\n.*with combiner: +"a"  5\.25\n', out)


def test_a_big_sorted_input_is_sampled_from_end_to_end(run):
    data = b"".join(b"k%d %d\n" % (n // 5000, n) for n in range(50_000))
    out = run(
        MAPPER + "def reducer(self, k, _):\n    if k == 'k9': yield k, next(_)", data, "--check"
    ).out
    assert "a sample of 2,000 lines" in out and changed(out) == ["value order"]


def test_a_job_that_fails_as_it_is_says_where(run):
    with pytest.raises(JobError, match=r"(?s)fails as it is.*ValueError.*in\.txt:2"):
        run(MAPPER + SUM, b"a 1\nb x\n", "--check")


def test_no_output_is_not_taken_for_proof(run):
    assert "no output at all" in run(MAPPER + SUM, b"", "--check").out


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("a\t0.30000000000000004|b\t1", "b\t1|a\t0.3", True),
        ("a\t[5.5e-17, 3]", "a\t[0.0, 3.0]", True),
        ("1\t0.1|2\t0.7", "2\t0.7000000000000001|1\t0.10000000000000002", True),
        ("a\t52.68", "a\t52.67", True),
        ("a\t2.5", "a\t2.4", False),
        ("a\t52.68", "a\t52.66", False),
        ("a\t10000000000000001", "a\t10000000000000002", False),
        ("192.168.0.1", "192.169.0.1", False),
        ("a\t[1, 2]", "a\t[2, 1]", False),
        ("a|a", "a", False),
    ],
)
def test_what_counts_as_the_same_answer(first, second, same):
    assert (difference(first.encode().split(b"|"), second.encode().split(b"|")) is None) == same


def test_a_streaming_job_is_traced_and_checked_too(tmp_path):
    (tmp_path / "in.txt").write_text("a\t1\na\t2\na\t9\nb\t5\nb\t5\n")
    (tmp_path / "mean.awk").write_text(
        '{ n[$1]++; sum[$1] += $2 } END { for (k in n) print k "\\t" sum[k] / n[k] }'
    )
    mean = "awk -f mean.awk"
    job = "-input", "in.txt", "-file", "mean.awk", "-mapper", "cat", "-reducer", mean
    dfs = Command(tmp_path / "no-cluster", tmp_path)
    assert "a -> [1, 2, 9]" in dfs("stream", *job, "--trace", "--check").out
    assert changed(dfs("stream", *job, "-combiner", mean, "--check", status=1).out) == ["combiner"]


SHARING = """
    def mapper(self, _, line):
        {count}
        yield "lines", None

    def reducer(self, key, _):
        yield key, {read}
"""


@pytest.mark.parametrize(
    ("top", "count", "read", "name"),
    [
        ("total = 0", "global total; total += 1", "total", "total"),
        ("seen = set()", "seen.add(line)", "len(seen)", "seen"),
        ("import helper", "helper.total += 1", "helper.total", "helper.total"),
        ("from helper import add", "add(1)", "add(0)", "helper.total"),
        ("def add(n, to=[]): to += [n]; return sum(to)", "add(1)", "add(0)", "add(to=...)"),
        ("def f(): pass\nf.total = 0", "f.total += 1", "f.total", "f.total"),
        ("def add(n): import helper; return helper.add(n)", "add(1)", "add(0)", "helper.total"),
        ("", "Job.total += 1", "self.total", "Job.total"),
        ("", "self.total += 1", "self.total", "self.total"),
    ],
)
def test_state_that_tasks_cannot_share_is_named(run, tmp_path, top, count, read, name):
    helper = "total = 0\ndef add(n):\n    global total\n    total += n\n    return total"
    (tmp_path / "helper.py").write_text(helper)
    body = SHARING.format(count=count, read=read) + "    total = 0"
    result = run(body, b"a\nb\nc\nd\n", "--check", top=f"{top}\n")
    sys.modules.pop("helper", None)
    assert result.status == 1 and result.out.count("CHANGES") == 1
    assert f"One task changes `{name}`, and another" in " ".join(result.out.split())
    assert 'as on a cluster:     "lines"  0' in result.out


def test_an_attribute_from_an_earlier_step_is_named(run):
    body = """
        total = 0
        def steps(self): return [MRStep(reducer=self.count), MRStep(reducer=self.tell)]
        def count(self, key, lines): self.total += len(list(lines)); yield key, None
        def tell(self, key, _): yield key, self.total
    """
    assert "One task changes `self.total`" in run(body, b"a\n", "--check").out


def test_shared_state_is_named_when_the_job_fails_without_it(run):
    body = SHARING.format(count="global total; total += 1", read="1 / total")
    with pytest.raises(JobError, match=r"(?s)ZeroDivisionError.*One task changes `total`"):
        run(body, b"a\n", "--check", top="total = 0\n")


def test_a_cache_and_a_tasks_own_attributes_pass(run):
    body = """
        calls = 0

        def mapper(self, _, line):
            self.calls += 1
            yield upper.setdefault(line, line.upper()), 1

        def reducer(self, key, ones):
            before, self.calls = self.calls, self.calls + 1
            yield key, sum(ones) * (before < 2)
    """
    result = run(body, b"a\nb\na\nb\n", "--check", top="upper = {}\n")
    assert result.status == 0 and "state        same answer" in result.out
