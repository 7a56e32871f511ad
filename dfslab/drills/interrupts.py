"""Keeping Ctrl-C from leaving daemons behind."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dfslab.faults import FAULTY_SEAMS
from dfslab.local.cluster import LocalCluster, temporary_cluster
from dfswire.cluster.settings import Settings

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """A daemon that is launched but not yet listening cannot be found, and so not be stopped."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    before = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def breakable_cluster(settings: Settings) -> Iterator[LocalCluster]:
    """A temporary cluster with the faulty seams. No interrupt cuts its start or its end short."""
    stack = ExitStack()
    try:
        with interrupts_deferred():
            cluster = stack.enter_context(temporary_cluster(settings, FAULTY_SEAMS))
        yield cluster
    finally:
        with interrupts_deferred():
            stack.close()
