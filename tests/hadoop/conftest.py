import os
import subprocess

import pytest

from tests.support.clusters import Command
from tests.support.files import contents_of, put
from tests.support.real_mrjob import real_mrjob  # noqa: F401


class Shell:
    """Runs lines of `sh` as a user who has done `eval "$(dfs env)"`."""

    def __init__(self, setup, dfs):
        self.setup, self.cwd, self.env = setup, dfs.cwd, dfs.env

    def __call__(self, line, status=0, stdin=""):
        """Check the exit status. The result has `stdout` and `stderr`, as text."""
        done = subprocess.run(
            ["sh", "-c", f"{self.setup}\n{line}"],
            cwd=self.cwd,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == status, f"{line}: {done.stderr}{done.stdout}"
        return done

    def lines(self, line):
        return self(line).stdout.splitlines()

    def refuses(self, line, status=1):
        """Check that it prints no result, and return the first line of its complaint."""
        done = self(line, status)
        assert done.stdout == "" and "Traceback" not in done.stderr, done.stderr
        return done.stderr.splitlines()[0]


@pytest.fixture(scope="session")
def shell_setup(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("hadoop")
    dfs = Command(scratch / "no-cluster", scratch)
    dfs.env["XDG_CACHE_HOME"] = str(scratch)
    return dfs("env").out


@pytest.fixture
def home(fs):
    """The home folder of a user who is new to the shared cluster."""
    path = f"/user/u{os.urandom(3).hex()}"
    fs.mkdir(path, parents=True)
    return path


@pytest.fixture
def sh(shell_setup, dfs, home):
    dfs.env |= dict.fromkeys(["USER", "LOGNAME"], home.removeprefix("/user/"))
    return Shell(shell_setup, dfs)


@pytest.fixture
def shell_on(shell_setup):
    return lambda cluster: Shell(shell_setup, cluster.dfs)


@pytest.fixture
def make(fs, home):
    """Writes a file in the user's home folder, and returns its path."""
    return lambda name, content=b"", **options: put(fs, f"{home}/{name}", content, **options)


@pytest.fixture
def contents(fs, home):
    return lambda: contents_of(fs, home)
