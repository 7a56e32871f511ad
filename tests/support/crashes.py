"""Killing a procedure between any two of its steps on the disk."""

import os
from itertools import count


def killed_at(step, work, calls=("fsync", "rename", "replace")):
    """Do the work in a child that dies at the `step`th of these calls of `os`. Did it die?"""
    if not (pid := os.fork()):
        steps = count()

        def dying(call):
            return lambda *args, **kw: os._exit(9) if next(steps) == step else call(*args, **kw)

        try:
            for name in calls:
                setattr(os, name, dying(getattr(os, name)))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, 9)
    return status == 9
