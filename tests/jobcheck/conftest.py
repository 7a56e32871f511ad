import sys
from types import SimpleNamespace

import pytest

from mrclient.jobs.launch import run_job
from mrclient.jobs.script import with_job_of
from tests.support.jobs import write_job


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """`dfs run` in this process, where no cluster is. The result has `out` and `status`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(body, data, *flags, top=""):
        files = data if isinstance(data, dict) else {"in.txt": data}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        status = 0
        try:
            with_job_of(
                write_job(tmp_path, body, top), [*files, *flags], lambda j: run_job(j, "dfs")
            )
        except SystemExit as exit:
            status = exit.code
        return SimpleNamespace(out=capsys.readouterr().out, status=status)

    return run
