import pytest

from dfswire.errors import AlreadyExists, JobError, NotFound
from mrclient.spark.session import spark_context
from tests.support.jobs import WORD_COUNT, write_job

pytestmark = pytest.mark.full


def test_a_retried_task_has_a_fresh_process_and_counts_once(run, tmp_path):
    body = f"""
        def mapper(self, _, line):
            self.increment_counter("lines", "seen")
            yield line, hasattr(os, "left_over")

        def mapper_final(self):
            os.left_over = True
            with open({str(tmp_path / "attempts")!r}, "a") as attempts:
                attempts.write("x")
                number = attempts.tell()
            if number == 1:
                raise RuntimeError("by bad luck")
            if number == 2:
                os._exit(1)
    """
    (tmp_path / "in.txt").write_text("a\nb\n")
    files, counters = run(write_job(tmp_path, body), "in.txt")
    assert (tmp_path / "attempts").read_text() == "xxx"
    assert files == {"part-00000": b'"a"\tfalse\n"b"\tfalse\n', "_SUCCESS": b""}
    assert counters == [{"lines": {"seen": 2}}]


def test_a_failure_tells_the_users_story_and_publishes_nothing(run, java, tmp_path):
    body = """
        def mapper(self, _, line):
            print("dividing by", line)
            yield None, 1 / int(line)
    """
    (java / "numbers").write_text("1\n" * 90 + "0\n1\n")
    options = "--maps=2", "-Dmapreduce.map.maxattempts=1", "-Dmapreduce.reduce.maxattempts=1"
    with pytest.raises(JobError) as raised:
        run(write_job(tmp_path, body), "viewfs://lab/data/numbers", *options)
    story = str(raised.value)
    assert story.startswith("map task 1 failed on Spark\nTraceback")
    assert 'File "job.py", line 7, in mapper' in story and "ZeroDivisionError" in story
    assert "while reading viewfs://lab/data/numbers:91\n    0\n" in story
    assert story.endswith("dividing by 0") and "org.apache" not in story
    assert {path.name for path in tmp_path.iterdir()} == {"job.py"}


def test_someone_elses_context_is_left_alone(run, tmp_path):
    with spark_context("local[1]", "theirs", 1) as theirs:
        with pytest.raises(JobError, match="stop the one that is running"):
            run(write_job(tmp_path, WORD_COUNT), "job.py")
        assert theirs.defaultParallelism == 1


@pytest.mark.parametrize(
    ("arguments", "output", "error", "message"),
    [
        (["viewfs://lab/data/missing"], None, NotFound, "missing: no such input"),
        (["viewfs://lab/data/x.xz"], None, JobError, "cannot decompress"),
        (["viewfs://lab/data/_x"], None, JobError, "starts with _"),
        (["job.py"], "viewfs://lab/data", AlreadyExists, "output folder exists"),
        (["nothing://lab/x"], None, JobError, 'No FileSystem for scheme "nothing"'),
        (["job.py", "--master=local[x]"], None, JobError, "Could not parse Master URL"),
    ],
)
def test_what_spark_cannot_do_takes_one_line(
    run, java, tmp_path, arguments, output, error, message
):
    (java / "x.xz").touch()
    (java / "_x").touch()
    with pytest.raises(error, match=message) as raised:
        run(write_job(tmp_path, WORD_COUNT), *arguments, output=output)
    assert "\n" not in str(raised.value)
