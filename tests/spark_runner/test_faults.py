import pytest

from dfswire.errors import AlreadyExists, JobError, NotFound
from mrclient.spark import hadoop
from mrclient.spark import runner as launcher
from mrclient.spark.session import spark_context
from tests.support.clusters import wait_until
from tests.support.jobs import WORD_COUNT, pairs, write_job

pytestmark = pytest.mark.full

ONCE = "-Dmapreduce.map.maxattempts=1", "-Dmapreduce.reduce.maxattempts=1"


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
    with pytest.raises(JobError) as raised:
        run(write_job(tmp_path, body), "viewfs://lab/data/numbers", "--maps=2", *ONCE)
    story = str(raised.value)
    assert story.startswith("map task 1 failed on Spark\nTraceback")
    assert 'File "job.py", line 7, in mapper' in story and "ZeroDivisionError" in story
    assert "while reading viewfs://lab/data/numbers:91\n    0\n" in story
    assert story.endswith("dividing by 0") and "org.apache" not in story
    assert {path.name for path in tmp_path.iterdir()} == {"job.py"}


def test_a_damaged_file_at_a_hadoop_url_fails_the_job(run, java, tmp_path):
    """Hadoop's own codec takes a block that is cut short for the end of the file."""
    (java / "cut.snappy").write_bytes(bytes.fromhex("00000002 00000004 0204610a 00000002 0000"))
    with pytest.raises(JobError, match=r"data/cut\.snappy: cannot be decompressed"):
        run(write_job(tmp_path, WORD_COUNT), "viewfs://lab/data/cut.snappy", *ONCE)


def test_input_in_the_dfs_is_pinned(run, fs, folder, shared_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("DFS_HOME", str(shared_cluster.home.folder))
    start = launcher.SparkJob.run

    def write(text):
        with fs.open(f"{folder}/in", "w") as file:
            file.write(text)

    def replace_input_and_start(*arguments):
        write("new\n")
        return start(*arguments)

    write("old\n")
    before = set(fs.listdir("/.jobs"))
    monkeypatch.setattr(launcher.SparkJob, "run", replace_input_and_start)
    files, _ = run(write_job(tmp_path, WORD_COUNT), f"dfs://{folder}/in")
    assert pairs(files["part-00000"].decode()) == [("old", 1)]
    wait_until(lambda: set(fs.listdir("/.jobs")) <= before)


@pytest.mark.parametrize(("text", "message"), [("new", "has changed"), ("longer", "not the size")])
def test_local_input_that_changes_fails_the_job(run, tmp_path, monkeypatch, text, message):
    start = launcher.SparkJob.run

    def rewrite_input_and_start(*arguments):
        (tmp_path / "in").write_text(text)
        return start(*arguments)

    (tmp_path / "in").write_text("old")
    monkeypatch.setattr(launcher.SparkJob, "run", rewrite_input_and_start)
    with pytest.raises(JobError, match=f"in: .*{message}"):
        run(write_job(tmp_path, "def mapper(self, _, line): yield line, 1"), "in", *ONCE)
    assert not (tmp_path / "out-spark").exists()


def test_a_job_whose_data_keeps_coming_out_differently_fails(run, tmp_path, monkeypatch):
    import pyspark

    monkeypatch.setattr(pyspark.RDD, "persist", lambda rdd, level: rdd)  # All is lost at once.
    monkeypatch.setattr(launcher, "MAX_RUNS", 2)
    (tmp_path / "in").write_text("a\n")
    script = write_job(tmp_path, "def mapper(self, _, line): yield line, random.random()")
    with pytest.raises(JobError, match=r"in each of 2 runs .* seed it"):
        run(script, "in", *ONCE)
    assert not (tmp_path / "out-spark").exists()


def test_success_is_marked_only_once_every_part_is_in_place(run, java, tmp_path, monkeypatch):
    """An object store renames a folder by copying its files, and `_SUCCESS` would come first."""
    rename, renamed = hadoop._rename, []

    def look_after_renaming(*arguments):
        rename(*arguments)
        renamed[:] = (path.name for path in java.glob("marked/[!.]*"))

    monkeypatch.setattr(hadoop, "_rename", look_after_renaming)
    script = write_job(tmp_path, "def mapper(self, _, line): yield line, 1")
    files, _ = run(script, "job.py", output="viewfs://lab/data/marked")
    assert renamed == ["part-00000"] and sorted(files) == ["_SUCCESS", "part-00000"]


def test_someone_elses_context_is_left_alone(run, tmp_path):
    with spark_context("local[1]", "theirs", 1) as theirs:
        with pytest.raises(JobError, match="stop the one that is running"):
            run(write_job(tmp_path, WORD_COUNT), "job.py")
        assert theirs.defaultParallelism == 1


@pytest.mark.parametrize(
    ("arguments", "output", "error", "message"),
    [
        (["viewfs://lab/data/missing"], None, NotFound, "missing: no such input"),
        (["viewfs://lab/data/?x"], None, NotFound, "only names that start with _"),
        (["viewfs://lab/data/_x"], None, JobError, "starts with _"),
        (["job.py"], "viewfs://lab/data", AlreadyExists, "output folder exists"),
        (["nothing://lab/x"], None, JobError, 'No FileSystem for scheme "nothing"'),
        (["job.py", "--master=local[x]"], None, JobError, "Could not parse Master URL"),
    ],
)
def test_what_spark_cannot_do_takes_one_line(
    run, java, tmp_path, arguments, output, error, message
):
    (java / "_x").touch()
    with pytest.raises(error, match=message) as raised:
        run(write_job(tmp_path, WORD_COUNT), *arguments, output=output)
    assert "\n" not in str(raised.value)
