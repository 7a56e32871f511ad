import io

import msgspec
import pytest
from msgspec.structs import replace

from dfswire.errors import DataUnavailable
from mrclient.engine.failures import describe_failure

DIVIDE = """
    class Job(MRJob):
        def mapper(self, _, line):
            yield line, 1 / int(line)
        def combiner(self, key, values):
            yield key, 1
        def reducer(self, key, values):
            yield key, 1 / (int(key) - 7)
"""


def job_with_mapper(body):
    return f"import sys\nclass Job(MRJob):\n  def mapper(self, _, line):\n    {body}"


@pytest.mark.parametrize("maps", [1, 7])
@pytest.mark.parametrize("memory_bytes", [1000, 1 << 20])
def test_a_mapper_failure_names_its_line(fake_cluster, maps, memory_bytes):
    data = b"000000001\r\n" * 20_000 + b"0\n" + b"1\n" * 50
    failure = fake_cluster.run(DIVIDE, data, f"--maps={maps}", memory_bytes=memory_bytes).failure
    lines = describe_failure(failure, fake_cluster.open_input).splitlines()
    assert [line for line in lines if "File" in line] == ['  File "job.py", line 4, in mapper']
    assert lines[-3:] == [failure.summary, "while reading input.txt:20001", "    0"]
    assert failure.summary == "ZeroDivisionError: division by zero"


def test_a_reducer_failure_names_its_key(fake_cluster):
    failure = fake_cluster.run(DIVIDE, b"6\n7\n8\n").failure
    assert failure.record is None
    assert describe_failure(failure, None).endswith('while working on the key "7"')


@pytest.mark.parametrize("protocol", ["JSONProtocol", "RawProtocol", "ReprProtocol"])
@pytest.mark.parametrize("bad", ["0000", "0511", "0512", "1499"])
def test_the_right_key_is_named_among_many(fake_cluster, protocol, bad):
    source = f"""
        class Job(MRJob):
            INTERNAL_PROTOCOL = {protocol}
            def mapper(self, _, line):
                yield line, line
            def reducer(self, key, values):
                assert list(values) != ["{bad}"]
    """
    data = b"".join(b"%04d\n" % number for number in range(1500))
    assert fake_cluster.run(source, data).failure.key.strip("'\"") == bad


def test_a_record_that_the_protocol_cannot_read_back_is_named(fake_cluster):
    source = job_with_mapper("yield line, range if line == 'b' else 0")
    source += "\n  INTERNAL_PROTOCOL = ReprProtocol\n  def reducer(self, key, values): pass"
    assert fake_cluster.run(source, b"a\nb\nc\n").failure.key == "'b'"


@pytest.mark.parametrize("data", [b"a\n", b"a\nb\n", b"a\na\nb\n"])
@pytest.mark.parametrize("misuse", ["len(values)", "values[0]", "values"])
def test_taking_the_values_for_a_list_gets_a_hint(fake_cluster, data, misuse):
    source = job_with_mapper(f"yield line, 1\n  def reducer(self, key, values): yield 1, {misuse}")
    assert "Try list(values)" in fake_cluster.run(source, data).failure.hint


def test_a_combiner_failure_names_its_key_and_no_line(fake_cluster):
    source = DIVIDE.replace("yield key, 1\n", "yield key, {key}\n")
    failure = fake_cluster.run(source, b"6\n7\n", memory_bytes=1).failure
    assert (failure.key, failure.record) == ('"6"', None)


def test_a_final_hook_is_not_blamed_on_the_last_line(fake_cluster):
    source = job_with_mapper("pass\n  def mapper_final(self):\n    raise ValueError('late')")
    failure = fake_cluster.run(source, b"a\n").failure
    assert (failure.summary, failure.record) == ("ValueError: late", None)


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("yield line", "must yield pairs"),
        ("yield 1", "must yield pairs"),
        ("return 1", "must yield pairs"),
        ("yield line, {1}", "travel as JSON"),
        ("yield {(1, 2): 3}, 1", "travel as JSON"),
        ("import not_shipped", "is shipped with the job"),
        ("open('side.txt')", "list the file in FILES"),
        ("xrange(3)", "Python 2"),
        ("exec('print 1')", "Python 2"),
        ("sys.exit(0)", "sys.exit()"),
    ],
)
def test_evident_causes_get_a_hint(fake_cluster, body, hint):
    source = job_with_mapper(f"if line == 'bad': {body}")
    failure = fake_cluster.run(source, b"good\nbad\ngood\n").failure
    assert hint in failure.hint
    assert failure.record.text == "bad"
    assert "mrclient" not in failure.traceback


def test_the_users_own_unpacking_gets_no_hint_about_pairs(fake_cluster):
    failure = fake_cluster.run(job_with_mapper("a, b = line.split()"), b"one").failure
    assert (failure.summary.partition(":")[0], failure.hint) == ("ValueError", "")


def test_stop_iteration_in_a_mapper_does_not_quietly_end_the_input(fake_cluster):
    failure = fake_cluster.run(job_with_mapper("next(iter(()))"), b"a\nb\n").failure
    assert "StopIteration" in failure.summary


def test_a_failure_can_be_sent_and_printed_whatever_it_quotes(fake_cluster):
    source = job_with_mapper("raise ValueError(line + '\\ud800')")
    failure = fake_cluster.run(source, b"\x1b[2J\xff" + b"x" * 100_000).failure
    assert len(msgspec.msgpack.encode(failure)) < 30_000
    text = describe_failure(failure, fake_cluster.open_input)
    assert "in mapper" in text
    assert "\x1b" not in text
    assert "\\x1b[2J" in text


def test_unreadable_input_is_not_blamed_on_a_record(fake_cluster):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise DataUnavailable("no node has it", "input.txt")
            return super().read(2)

    fake_cluster.open_input = lambda file: Failing(b"1\n2\n")
    failure = fake_cluster.run(DIVIDE, b"1\n2\n").failure
    assert (failure.summary, failure.record) == ("input.txt: no node has it", None)


def test_a_failure_is_described_even_if_its_input_is_gone(fake_cluster):
    def gone(file):
        raise FileNotFoundError(file.path)

    failure = fake_cluster.run(DIVIDE, b"1\n0\n").failure
    assert "input.txt:2\n" in describe_failure(failure, gone)
    further_on = replace(failure, record=replace(failure.record, counted_from_offset=7))
    assert "input.txt:2, counting from byte 7" in describe_failure(further_on, gone)
