"""Which mrjob an import finds."""

from pathlib import Path

import pytest

from mrclient.jobs.mrjob_shim import fallback_path

STEPS = Path(__file__).with_name("scripts") / "jobs/steps.py"
WHOSE = "from mrjob.job import MRJob; print(MRJob.__module__)"


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.full)])
def installed(request, tmp_path):
    """A folder that holds another mrjob."""
    if request.param == "real":
        return request.getfixturevalue("real_mrjob")
    package = tmp_path / "site/mrjob"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "job.py").write_text("class MRJob: pass")
    return package.parent


def test_installing_minidfs_does_not_install_the_name(python, tmp_path):
    assert "No module named 'mrjob'" in python("-c", WHOSE, path=[tmp_path], status=1).stderr
    assert python("-c", WHOSE).stdout == "mrclient.jobs.job\n"


def test_the_fallback_gives_way_to_a_mrjob_later_on_the_path(python, installed):
    assert python("-c", WHOSE, path=[fallback_path(), installed]).stdout == "mrjob.job\n"


def test_dfs_run_uses_ours_regardless(dfs, installed):
    dfs.env["PYTHONPATH"] = str(installed)
    assert '"most"' in dfs("run", STEPS, "text.txt").out


def test_a_python_without_minidfs_says_so_in_one_line(python):
    [line] = python("-S", STEPS, "text.txt", status=1).stderr.splitlines()
    assert "has neither mrjob nor minidfs" in line
