"""The time slice is set through a raw system call, so the kernel is asked what it understood."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from chunkserver.tasks.forked.time_slice import TIME_SLICE_NS

STATISTICS = Path("/proc/self/sched")
TASK = f"""
import os
from chunkserver.tasks.forked.time_slice import lengthen_time_slice
niceness = os.nice(3)
lengthen_time_slice()
assert os.nice(0) == niceness
print(open("{STATISTICS}").read())
"""


def has_custom_slices():
    if not STATISTICS.exists() or "se.slice" not in STATISTICS.read_text():
        return False
    release = Path("/proc/sys/kernel/osrelease").read_text()
    return [int(number) for number in re.findall(r"\d+", release)[:2]] >= [6, 12]


@pytest.mark.skipif(not has_custom_slices(), reason="needs Linux 6.12")
def test_a_task_gets_longer_turns_and_keeps_its_niceness():
    statistics = subprocess.check_output([sys.executable, "-c", TASK], text=True)
    assert re.search(rf"^se\.slice\s*:\s*{TIME_SLICE_NS}$", statistics, re.MULTILINE)
