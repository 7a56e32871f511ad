"""Asking Linux to let a task keep its core for longer at a time.

A local cluster has more slots than the machine has cores. At the usual turn of a few milliseconds,
tasks spend a tenth of their time refilling the cache that the last one emptied.
"""

import ctypes
import os
import struct
import sys

TIME_SLICE_NS = 25_000_000

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""The number of the system call, which Python does not wrap."""
_SCHED_ATTR = struct.Struct("=IIQiIQQQ")
"""Size, policy, flags, niceness, priority, time slice, deadline and period."""


def lengthen_time_slice() -> None:
    """It changes no one's share of the processor. Kernels before 6.12 ignore it."""
    number = _SCHED_SETATTR.get(os.uname().machine)
    if sys.platform == "linux" and sys.maxsize > 2**32 and number:
        policy, niceness = os.sched_getscheduler(0), os.getpriority(os.PRIO_PROCESS, 0)
        attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, policy, 0, niceness, 0, TIME_SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(number, 0, attributes, 0)
