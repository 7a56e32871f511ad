"""Real clusters for tests, and the `dfs` command as a user would run it."""

import json
import os
import subprocess
import sys
import time

from dfswire.cluster.settings import Timers

QUICK = Timers(
    heartbeat_s=0.2,
    stale_s=1,
    dead_s=2,
    stall_s=2,
    retry_s=30,
    lease_s=3,
    scrub_pause_s=0.5,
    locality_wait_s=1,
)
"""For tests that wait for a node to be given up, or a lease to end."""


def wait_until(condition, timeout_s=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout_s} s"
        time.sleep(0.02)
    return value


class Command:
    """Runs `dfs` in a folder of its own, against one DFS_HOME."""

    prefix = ()
    """What to run it under."""

    def __init__(self, home, cwd):
        self.cwd = cwd
        self.env = {**os.environ, "DFS_HOME": str(home), "USER": "student", "LOGNAME": "student"}

    def start(self, *arguments, **popen_options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*self.prefix, sys.executable, "-P", "-m", "dfscli", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.cwd, env=self.env, **pipes | popen_options)

    def __call__(self, *arguments, stdin=b"", status=0):
        """Check the exit status. The result has `data` (stdout), `out` and `err` (text)."""
        with self.start(*arguments) as process:
            try:
                data, errors = process.communicate(stdin, timeout=150)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(arguments, process.returncode)
        result.data, result.out, result.err = data, data.decode(errors="replace"), errors.decode()
        assert result.returncode == status, f"dfs {arguments}: {result.err}{result.out[:2000]}"
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).out)

    def refuses(self, *arguments, stdin=b"", status=1):
        """Check that it fails with one line and no result, and return the line."""
        result = self(*arguments, stdin=stdin, status=status)
        assert result.out == "" and len(result.err.splitlines()) == 1, result.err
        return result.err
