"""Starts daemons: `python -m dfslab.local.launcher HOME ID SEAMS DAEMON...` prints their pids.

It imports everything once and then forks. The daemons are separate processes, but they start
together in the time of one, and share the memory that the imports took. The cluster's ID is there
only to mark their command lines.
"""

import gc
import os
import pkgutil
import sys
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial

import chunkserver.server
import namenode.server
import scheduler.server
from dfslab.local.seams import Seams
from dfswire.cluster.home import LOG_FILE, SCHEDULER, WEB, ClusterHome, is_namenode, kind_of
from dfswire.daemon import run


def serving(home: ClusterHome, daemon: str, seams_name: str) -> Coroutine[None, None, None]:
    """The daemon's own `serve`, as in its `__main__.py`, but with the seams that are named."""
    if daemon == WEB:
        from dfslab.local.cluster import LocalCluster  # Here, so that no other daemon carries them.
        from dfslab.web.server import serve

        return serve(LocalCluster(home.folder, seams_name))
    seams: Seams = pkgutil.resolve_name(seams_name)(home, daemon)
    if is_namenode(daemon):
        return namenode.server.serve(home, daemon, seams.clock, seams.network)
    if kind_of(daemon) == SCHEDULER:
        return scheduler.server.serve(home, daemon, seams.clock, seams.network, seams.task_policy)
    [node] = [node for node in home.settings.nodes if node.name == daemon]
    return chunkserver.server.serve(home, node, seams.network, seams.disk)


def detach(home: ClusterHome, daemon: str) -> None:
    """Leave the starter's session and folder, and send all output to the daemon's log."""
    os.setsid()
    os.chdir("/")
    os.umask(0o077)
    output = os.open(os.devnull, os.O_WRONLY)
    with suppress(OSError):  # A node whose disk is full or read-only can still serve reads.
        output = os.open(home.folder_of(daemon) / LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)


def main() -> None:
    folder, _, seams_name, *daemons = sys.argv[1:]
    home = ClusterHome(folder)
    pkgutil.resolve_name(seams_name)  # Imported once, for all of them.
    gc.freeze()  # Or the collector would touch, and so copy, every shared page in every daemon.
    for daemon in daemons:
        if (pid := os.fork()) == 0:
            detach(home, daemon)
            run(daemon, partial(serving, home, daemon, seams_name))
        print(pid, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
