"""Each lesson's commands run as printed, and show what the lesson says to look for."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.clusters import QUICK

CHECKOUT = Path(__file__).parents[2]
LESSONS = sorted(CHECKOUT.glob("docs/lessons/[0-9]*.md"))


@pytest.mark.full
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson(lesson, new_cluster, tmp_path):
    # Safe mode ends when the paused node is given up, and the lesson must get to see it first.
    cluster = new_cluster(replace(QUICK, dead_s=60) if "recovery" in lesson.name else QUICK)
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    text = lesson.read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-euc", f"exec 2>&1\n{script}"],
        cwd=tmp_path,
        env=cluster.dfs.env | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    pointers = text.partition("## Look for")[2].partition("\n## ")[0]
    phrases = re.findall(r"^- `([^`]+)`", pointers, re.MULTILINE)
    assert phrases and [phrase for phrase in phrases if phrase not in done.stdout] == []
