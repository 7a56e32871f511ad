"""Jobs on real processes, while tasks misbehave and daemons die."""

import json
import signal
import textwrap
from collections import Counter

import psutil
import pytest
from msgspec.structs import replace

from dfslab.faults import FAULTY_SEAMS
from dfslab.faults.state import Switchboard
from dfslab.local.processes import process_of, state_of
from tests.support.clusters import QUICK, wait_until
from tests.support.jobs import pairs, write_job

pytestmark = pytest.mark.full

LINES = 600
INPUT = b"".join(b"%04d\n" % number for number in range(LINES))

# A task that calls `self.gate(name)` says so, with its node, and waits until the gate is opened.
GATE = """
def gate(self, name):
    node = Path.cwd().parents[3].name
    Path("{gates}", f"{{name}}.{{node}}.{{os.getpid()}}").touch()
    while not Path("{gates}", name).exists():
        self.set_status("waiting") if random.random() < 0.01 else time.sleep(0.01)
"""


class Gates:
    def __init__(self, folder):
        self.folder = folder / "gates"
        self.folder.mkdir()

    def job(self, body):
        return write_job(self.folder.parent, GATE.format(gates=self.folder) + textwrap.dedent(body))

    def reached(self, name):
        """The node and pid of a task that is waiting at the gate."""
        _, node, pid = wait_until(lambda: sorted(self.folder.glob(f"{name}.*")))[0].name.split(".")
        return node, int(pid)

    def open(self, name):
        (self.folder / name).touch()


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


@pytest.fixture
def cluster(new_cluster):
    return with_input(new_cluster(chunk_size=1024))


def with_input(cluster):
    with cluster.fs.open("/in", "wb") as file:
        file.write(INPUT)
    return cluster


def finish(run):
    output, errors = run.communicate()
    assert run.returncode == 0, errors.decode()
    return pairs(output.decode())


def attempts(cluster, kind):
    return [a for a in cluster.dfs.json("job", "show", "last")["attempts"] if a["kind"] == kind]


def is_gone(pid):
    return state_of(process_of(pid)) == "stopped"


def nothing_is_left(cluster):
    return not cluster.fs.listdir("/.jobs") and not list(cluster.home.folder.glob("nodes/*/jobs/*"))


COUNT_WITH_A_SLOW_MAP = """
    def mapper(self, _, line):
        if line == "0000":
            self.gate("map")
        self.increment_counter("mine", "lines")
        yield int(line) % 2, 1

    def reducer(self, parity, ones):
        yield parity, sum(ones)
"""


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_a_mappers_node_is_lost(cluster, gates, fault):
    with cluster.dfs.start("run", gates.job(COUNT_WITH_A_SLOW_MAP), "/in") as run:
        node, _ = gates.reached("map")
        getattr(cluster, fault)(node)
        gates.open("map")
        assert finish(run) == [(0, 300), (1, 300)]
    assert cluster.dfs.json("job", "show", "last")["counters"]["mine"] == {"lines": LINES}
    first, *_, last = [a for a in attempts(cluster, "map") if a["task"] == 0]
    assert first["node"] == node != last["node"] and last["state"] == "succeeded"


def test_classic_23_a_random_mappers_output_is_lost_after_some_reducers_used_it(cluster, gates):
    """The rerun deals its records differently, and reducers that mixed the two would miscount."""
    body = """
        def mapper(self, _, line):
            yield random.randrange(1000), line

        def reducer_init(self):
            if os.environ["mapreduce_task_partition"] != "0":
                self.gate("reduce")

        def reducer(self, _, lines):
            for line in lines:
                yield line, None
    """
    with cluster.dfs.start("run", gates.job(body), "/in", "--reducers", 9) as run:
        gates.reached("reduce")
        wait_until(lambda: attempts(cluster, "reduce")[0]["state"] == "succeeded")
        cluster.kill(attempts(cluster, "map")[0]["node"])
        gates.open("reduce")
        assert sorted(line for line, _ in finish(run)) == INPUT.decode().split()
    assert attempts(cluster, "reduce")[0]["state"] == "lost"


def test_classic_25_a_truncated_shuffle_file_is_made_again(cluster, gates):
    """What a reducer fetched of it never counts."""
    with cluster.dfs.start("run", gates.job(COUNT_WITH_A_SLOW_MAP), "/in") as run:
        wait_until(lambda: cluster.dfs.json("job", "list"))
        [done, *_] = wait_until(
            lambda: [a for a in attempts(cluster, "map") if a["state"] == "succeeded"]
        )
        [file] = cluster.home.folder.glob(f"nodes/*/jobs/*/{done['attempt']}.out")
        file.write_bytes(file.read_bytes()[:-5])
        gates.open("map")
        assert finish(run) == [(0, 300), (1, 300)]
    [after] = [a for a in attempts(cluster, "map") if a["attempt"] == done["attempt"]]
    assert after["state"] == "lost"


TWO_STEPS = """
    def steps(self):
        return [MRStep(mapper=self.one, reducer=self.total), MRStep(mapper=self.two)]

    def one(self, _, line):
        yield "lines", 1

    def total(self, key, ones):
        self.gate("first")
        yield key, sum(ones)

    def two(self, key, total):
        self.gate("second")
        yield key, total
"""


@pytest.mark.parametrize("daemons", [["scheduler"], ["scheduler", "namenode", "r1", "r2", "r3"]])
def test_a_restarted_scheduler_resumes_and_the_client_keeps_waiting(cluster, gates, daemons):
    gates.open("first")
    with cluster.dfs.start("run", gates.job(TWO_STEPS), "/in") as run:
        _, orphan = gates.reached("second")
        first_steps = set(gates.folder.glob("first.*"))
        cluster.kill(*daemons)
        cluster.start(*daemons)
        wait_until(lambda: is_gone(orphan))
        gates.open("second")
        assert finish(run) == [("lines", LINES)]
    assert set(gates.folder.glob("first.*")) == first_steps
    wait_until(lambda: nothing_is_left(cluster))
    cluster.down()
    cluster.up()
    assert [job["state"] for job in cluster.dfs.json("job", "list")] == ["succeeded"]


@pytest.mark.parametrize("fault", ["kill", "pause", "cut off"])
def test_a_standby_scheduler_finishes_the_job(new_cluster, gates, fault):
    cluster = with_input(new_cluster(chunk_size=1024, seams=FAULTY_SEAMS))
    gates.open("first")
    with cluster.dfs.start("run", gates.job(TWO_STEPS), "/in") as run:
        _, orphan = gates.reached("second")
        first_steps, lost = set(gates.folder.glob("first.*")), cluster.active("scheduler")
        if fault == "cut off":  # The nodes and the client can still reach it.
            Switchboard(cluster.home.folder).cut(lost, "namenode")
        else:
            getattr(cluster, fault)(lost)
        wait_until(lambda: is_gone(orphan))
        gates.open("second")
        assert finish(run) == [("lines", LINES)]
    assert set(gates.folder.glob("first.*")) == first_steps
    assert f"{lost} has been silent" in cluster.dfs("events").out
    Switchboard(cluster.home.folder).heal()
    cluster.start(lost)
    status = cluster.dfs.json("cluster", "status")
    roles = {each["role"]: each for each in status["schedulers"]}
    assert roles["standby"]["name"] == lost and roles["active"]["pid"] == status["scheduler"]["pid"]


def test_a_job_carries_on_through_namenode_failovers_and_a_wiped_node(new_cluster, gates):
    timers = replace(QUICK, dead_s=10, lease_s=10)  # An election must not outlast them.
    cluster = with_input(new_cluster(timers, chunk_size=1024))
    with cluster.dfs.start("run", gates.job(TWO_STEPS), "/in") as run:
        gates.reached("first")
        cluster.kill(killed := cluster.active())
        gates.open("first")
        node, _ = gates.reached("second")
        cluster.start(killed)
        cluster.pause(cluster.active())
        cluster.home.folder_of(node).rename(gates.folder.parent / "wiped")
        gates.open("second")
        assert finish(run) == [("lines", LINES)]
    every = attempts(cluster, "map") + attempts(cluster, "reduce")
    assert all("-e1-" in attempt["attempt"] for attempt in every)


def test_classic_22_output_is_all_or_nothing_even_if_its_folder_appears_meanwhile(cluster, gates):
    """Nothing of a job shows before its commit, and the commit replaces nothing."""
    gates.open("first")
    with cluster.dfs.start("run", gates.job(TWO_STEPS), "/in", "-o", "/out") as run:
        gates.reached("second")
        assert cluster.fs.listdir("/") == ["in"]
        cluster.fs.touch("/out/mine")
        gates.open("second")
        assert "the output folder exists" in run.communicate()[1].decode()
    assert (run.returncode, cluster.fs.listdir("/out")) == (1, ["mine"])


WITH_CHILDREN = """
    def mapper_init(self):
        for detached in (False, True):
            child = subprocess.Popen(["sleep", "600"], start_new_session=detached)
        self.gate("map")

    def mapper(self, _, line):
        yield line, 1
"""


@pytest.mark.parametrize("how", ["ctrl-c", "job kill", "kill -9 of the node", "cluster down"])
def test_a_task_and_its_children_die_with_the_job_or_the_node(cluster, gates, how):
    job = gates.job(WITH_CHILDREN)
    with cluster.dfs.start("run", job, "/in", "--maps", 1, "-o", "/out") as run:
        node, pid = gates.reached("map")
        family = [pid, *(child.pid for child in psutil.Process(pid).children())]
        assert len(family) == 3
        if how == "cluster down":
            cluster.dfs("cluster", "down")
            assert all(map(is_gone, family))
        elif how == "kill -9 of the node":
            cluster.process(node).kill()
            wait_until(lambda: all(map(is_gone, family)))
        else:
            if how == "ctrl-c":
                run.send_signal(signal.SIGINT)
            else:
                cluster.dfs("job", "kill", "1")
            assert run.wait() == (130 if how == "ctrl-c" else 1)
            wait_until(lambda: all(map(is_gone, family)) and nothing_is_left(cluster))
            assert cluster.dfs.json("job", "show", "1")["state"] == "killed"
            assert not cluster.fs.exists("/out")
        run.kill()


def test_a_straggler_is_overtaken_by_its_backup(cluster, gates):
    body = f"""
        def mapper(self, _, line):
            if line == "0000" and not list(Path("{gates.folder}").glob("never.*")):
                self.gate("never")
            self.increment_counter("mine", "lines")
    """
    cluster.dfs("run", gates.job(body), "/in", "--report", "r.json")
    report = json.loads((cluster.dfs.cwd / "r.json").read_text())
    of_first_map = [(a["speculative"], a["state"]) for a in report["attempts"] if a["task"] == 0]
    assert of_first_map == [(False, "killed"), (True, "succeeded")]
    assert report["counters"]["mine"] == {"lines": LINES}


@pytest.mark.parametrize(
    ("statement", "setting", "message"),
    [
        ("while True: pass", "mapreduce.task.timeout=500", "timed out"),
        ("hog = b'x' * 2**28; time.sleep(60)", "mapreduce.map.memory.mb=100", "limit of 100 MiB"),
        ("os.abort()", "unused=1", "died of SIGABRT"),
        ("os._exit(0)", "unused=1", "exited with status 0"),
    ],
)
def test_a_task_that_hangs_swells_or_dies_is_explained(dfs, tmp_path, statement, setting, message):
    body = f"""
        def mapper(self, _, line):
            print("last words")
            {statement}
    """
    once = "-D", "mapreduce.map.maxattempts=1"
    result = dfs("run", write_job(tmp_path, body), "-D", setting, *once, stdin=b"x\n", status=1)
    assert message in result.err and "last words" in result.err


def test_a_failed_attempt_is_retried_elsewhere_and_prints_go_to_the_logs(dfs, tmp_path):
    body = f"""
        def mapper(self, _, line):
            print("hello from", "a task\\x1b[2J")
            self.increment_counter("mine", "lines")
            tries = Path("{tmp_path}/tries")
            with tries.open("a") as file:
                file.write("x")
            assert len(tries.read_text()) == 4
            yield line, 1
    """
    result = dfs("run", write_job(tmp_path, body), "--report", "r.json", stdin=b"x\n")
    report = json.loads((tmp_path / "r.json").read_text())
    assert pairs(result.out) == [("x", 1)]
    assert Counter(a["state"] for a in report["attempts"]) == {"failed": 3, "succeeded": 1}
    assert len({attempt["node"] for attempt in report["attempts"]}) == 4
    assert report["counters"]["mine"] == {"lines": 1}
    assert dfs("job", "logs", report["job"]).out.count("hello from a task\\x1b[2J\n") == 4


def test_a_job_interrupted_while_the_scheduler_is_down_does_not_resume(cluster, gates):
    gates.open("first")
    with cluster.dfs.start("run", gates.job(TWO_STEPS), "/in", "-o", "/out") as run:
        gates.reached("second")
        cluster.kill("scheduler")
        run.send_signal(signal.SIGINT)
    gates.open("second")
    cluster.start("scheduler")
    wait_until(lambda: cluster.dfs.json("job", "list")[0]["state"] != "running")
    assert cluster.dfs.json("job", "list")[0]["state"] == "killed" and not cluster.fs.exists("/out")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("self.increment_counter('a', 'b', 2**62)", "does not fit in 64 bits"),
        ("[self.increment_counter(line, n) for n in range(4000)]", "may keep 10,000 counters"),
        ("self.increment_counter('a', 'b' * 4000)", "may take 200 bytes"),
    ],
)
def test_counters_past_their_limits_fail_only_their_job(dfs, tmp_path, statement, message):
    job = write_job(tmp_path, f"def mapper(self, _, line):\n    {statement}")
    assert message in dfs("run", job, "--maps", 4, stdin=b"1\n2\n3\n4\n", status=1).err
