import os
import subprocess
import sys

import pytest

from mrclient.jobs.mrjob_shim import fallback_path
from tests.support.real_mrjob import real_mrjob  # noqa: F401

INPUTS = {
    "text.txt": "the cat and the hat\r\n\nthe café\n".encode() + b"caf\xe9",
    "pairs.txt": "b\tx\né\ty\nb\tw\n".encode(),
    "weather.txt": b"1999 9 5\n2000 1 7\n1999 10 30\n2000 12 -2\n1999 9 100\n",
    "numbers.txt": b'"a"\t9\n"b"\t2\n',
    "names.txt": b"cat feline\n",
    "extra.txt": b"extra",
}


@pytest.fixture(autouse=True)
def _inputs(tmp_path):
    for name, data in INPUTS.items():
        (tmp_path / name).write_bytes(data)


@pytest.fixture
def python(tmp_path):
    """Runs Python as a shell would after `dfs env`, and checks its exit status."""

    def run(*arguments, path=(), status=0, stdin="", **variables):
        folders = os.pathsep.join(map(str, path or [fallback_path()]))
        done = subprocess.run(
            [sys.executable, "-B", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": folders, "MRJOB_CONF": os.devnull, **variables},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == status, done.stderr
        return done

    return run
