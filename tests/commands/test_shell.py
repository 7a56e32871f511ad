"""The command at a terminal: usage, start-up, progress bars and Tab."""

import os
import pty
import select
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from dfscli.root import dfs as root_command
from tests.support.clusters import Command, wait_until


@pytest.mark.parametrize(
    "line", ["", "frob", "put", "ls --frob", "put --chunk-size 1 a b", "setrep 0 a", "cluster kill"]
)
def test_wrong_usage_exits_with_2_before_looking_for_a_cluster(tmp_path, line):
    result = Command(tmp_path / "none", tmp_path)(*line.split(), status=2)
    assert result.out == "" and result.err.startswith("Usage: dfs")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("up", "Try `dfs cluster up`."),
        ("kill 3", "Try `dfs cluster kill` or `dfs job kill`."),
        ("lss", "Try `dfs ls`."),
        ("help", "Try `dfs --help`."),
        ("run -o out job.py", "`dfs run JOB.py -o ...`"),
        ("run job.py --reducer 2", "use --reducers"),
    ],
)
def test_a_near_miss_is_told_what_to_type(tmp_path, line, advice):
    shutil.copy(Path(__file__).parents[2] / "examples/word_count.py", tmp_path / "job.py")
    assert advice in Command(tmp_path / "none", tmp_path)(*line.split(), status=2).err


def test_a_job_in_the_commands_own_process_has_the_collector(tmp_path):
    (tmp_path / "job.py").write_text(
        "import gc, mrclient\n"
        "class Job(mrclient.MRJob):\n"
        "    def mapper(self, _, line):\n"
        "        yield line, WAS_ON\n"
        "WAS_ON = gc.isenabled()\n"
    )
    dfs = Command(tmp_path / "none", tmp_path)
    assert dfs("run", "job.py", "-r", "inline", stdin=b"on\n").out == '"on"\ttrue\n'


@pytest.mark.timeout(60)
def test_a_question_notices_a_ctrl_c_that_did_not_break_its_wait():
    """A signal that another thread takes is in the same state as one that came a moment early."""
    program = (
        "import signal, threading; from dfscli.output import read_answer\n"
        "print(read_answer(), read_answer())\n"
        "threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()\n"
        "read_answer()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], bufsize=0, **pipes) as asker:
        asker.stdin.write(b"one \ntwo\n")
        assert b"KeyboardInterrupt" in asker.stderr.read()
        assert asker.stdout.read() == b"one two\n"


@pytest.mark.parametrize("group", [[], ["cluster"], ["admin"]])
def test_no_summary_in_the_help_is_cut_short(group):
    result = CliRunner().invoke(root_command, [*group, "--help"], terminal_width=78)
    assert result.exit_code == 0
    assert [line for line in result.output.splitlines()[1:] if line.endswith("...")] == []


@pytest.mark.parametrize("command", ["ls", "cat"])
def test_a_quick_command_imports_nothing_slow(dfs, fs, folder, command):
    fs.touch(path := f"{folder}/file")
    dfs.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in dfs(command, path).err.splitlines()}
    assert "mrclient.files.filesystem" in imported
    assert "concurrent.futures" not in imported
    slow = {"aiohttp", "rich", "psutil", "asyncio", "apsw", "msgpack", "mrclient.engine"}
    assert not imported & slow


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.text = b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def shows(self, text):
        with suppress(OSError):  # Linux reports the other side's end as an error.
            if select.select([self.descriptor], [], [], 0)[0]:
                self.text += os.read(self.descriptor, 65536)
        return text.encode() in self.text


@contextmanager
def on_a_terminal(dfs, *command):
    ours, theirs = pty.openpty()
    scripts = str(Path(sys.executable).parent)
    path = scripts + os.pathsep + dfs.env["PATH"]
    env = dfs.env | {"TERM": "xterm", "PATH": path, "INPUTRC": os.devnull, "HISTFILE": ""}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(command, cwd=dfs.cwd, env=env, start_new_session=True, **streams)
    os.close(theirs)
    try:
        yield Terminal(ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_a_terminal_gets_a_progress_bar(dfs, folder, tmp_path):
    (tmp_path / "file").write_bytes(bytes(3 * 2**20))
    with on_a_terminal(dfs, "dfs", "put", "file", folder) as terminal:
        assert wait_until(lambda: terminal.shows("3.0/3.0 MiB"))


@pytest.mark.skipif(sys.platform == "darwin" or not shutil.which("bash"), reason="needs bash 4")
def test_tab_in_bash(dfs, folder, make, tmp_path):
    for name in ("a b", "12:30", "it's", "sub/below"):
        make(name)
    (tmp_path / "local file").touch()
    expected = {
        "clu\tkill schedu\t": "cluster|kill|scheduler",
        "admin decommission r3\t2": "admin|decommission|r3n2",
        f"cat {folder}/a\t{folder}/i\t": f"cat|{folder}/a b|{folder}/it's",
        f'cat {folder}/a\\ \t"{folder}/a \t': f"cat|{folder}/a b|{folder}/a b",
        f"cat {folder}/12:\t": f"cat|{folder}/12:30",
        f"cat dfs://{folder}/s\t\t": f"cat|dfs://{folder}/sub/below",
        f"put loc\t{folder}/s\t": f"put|local file|{folder}/sub/",
        f"append loc\t{folder}/1\t": f"append|local file|{folder}/12:30",
        f"get {folder}/1\tloc\t": f"get|{folder}/12:30|local file",
    }
    with on_a_terminal(dfs, "bash", "--norc", "-i") as terminal:
        terminal.type('eval "$(dfs completion bash)"; words() { local IFS="|"; echo "$*"; }\n')
        for keys in expected:
            # Ctrl-A and Ctrl-E, to record the completed line instead of running it.
            terminal.type(f"dfs {keys}\x01words \x05 >> completed\n")
        terminal.type("echo all $((1 + 1))\n")
        wait_until(lambda: terminal.shows("all 2"))
    completed = (tmp_path / "completed").read_text().splitlines()
    assert completed == [f"dfs|{line}" for line in expected.values()]
