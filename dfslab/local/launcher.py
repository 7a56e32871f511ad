"""Starts daemons: `python -P -m dfslab.local.launcher HOME SEAMS DAEMON...` prints their pids.

It imports everything once and then forks. The daemons are separate processes, but they start
together in the time of one, and share the memory that the imports took.
"""

import gc
import logging
import os
import pkgutil
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import NoReturn

import uvloop

import chunkserver.server
import namenode.server
import scheduler.server
from dfslab.local.cluster import REAL_SEAMS, LocalCluster
from dfslab.local.folder import check_local_disk
from dfslab.local.seams import Seams
from dfswire.cluster.home import LOG_FILE, NAMENODE, SCHEDULER, WEB, ClusterHome
from mrclient.terminal import describe_error

log = logging.getLogger(__name__)


def serving(home: ClusterHome, daemon: str, seams_name: str) -> Coroutine[None, None, None]:
    if daemon == WEB:
        from dfslab.web.server import serve  # Here, so that no other daemon carries it.

        return serve(LocalCluster(home.folder, seams_name))
    seams: Seams = pkgutil.resolve_name(seams_name)(home, daemon)
    if daemon == NAMENODE:
        return namenode.server.serve(home, seams.clock)
    if daemon == SCHEDULER:
        return scheduler.server.serve(home, seams.clock, seams.network, seams.task_policy)
    [node] = [node for node in home.settings.nodes if node.name == daemon]
    return chunkserver.server.serve(home, node, seams.network, seams.disk)


def run_daemon(home: ClusterHome, daemon: str, seams_name: str) -> NoReturn:
    """The last line that a failed daemon logs is the reason, for whoever started it to show."""
    status = 1
    try:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s: %(message)s")
        uvloop.new_event_loop().run_until_complete(serving(home, daemon, seams_name))
        status = 0
    except OSError as error:
        log.critical("%s", describe_error(error))
    except BaseException:
        log.critical("%s failed", daemon, exc_info=True)
    finally:
        # Its threads never end by themselves, and whatever it promised is on disk already.
        os._exit(status)


def run_in_foreground(home: ClusterHome, daemon: str) -> NoReturn:
    LocalCluster(home.folder).select(daemon)  # Refuses one that belongs on another machine.
    check_local_disk(home.folder)
    os.umask(0o077)
    home.folder_of(daemon).mkdir(parents=True, exist_ok=True)
    run_daemon(home, daemon, REAL_SEAMS)


def detach(home: ClusterHome, daemon: str) -> None:
    os.setsid()
    os.chdir("/")
    os.umask(0o077)
    output = os.open(os.devnull, os.O_WRONLY)
    with suppress(OSError):  # A node whose disk is full or read-only can still serve reads.
        output = os.open(home.folder_of(daemon) / LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)


def main() -> None:
    folder, seams_name, *daemons = sys.argv[1:]
    home = ClusterHome(folder)
    pkgutil.resolve_name(seams_name)  # Imported once, for all of them.
    gc.freeze()  # Or the collector would touch, and so copy, every shared page in every daemon.
    for daemon in daemons:
        if (pid := os.fork()) == 0:
            detach(home, daemon)
            run_daemon(home, daemon, seams_name)
        print(pid, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
