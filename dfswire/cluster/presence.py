"""Keeping a running daemon in possession of its folder, even if that is wiped beneath it.

The folder holds the daemon's address, its lock and its log. Without them no one could reach the
daemon or stop it, and a second could start in its place. What else was there is its own to mend.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from dfswire.cluster.home import LOG_FILE, TOKEN_FILE, ClusterHome
from dfswire.errors import Busy
from dfswire.platform.locks import Announcement, inode_at

log = logging.getLogger(__name__)

STDOUT, STDERR = 1, 2
GRACE_S = 0.1
"""For an `rm -r` to finish, which would fail if files came back under it."""


@contextmanager
def staying_found(home: ClusterHome, daemon: str, url: str) -> Iterator[None]:
    """Announce the daemon, and again whenever the announcement is lost or damaged."""
    over = threading.Event()
    with closing(Announcement(home.folder_of(daemon), url)) as announcement:
        # A daemon in the foreground logs to whoever started it.
        has_log = inode_at(home.folder_of(daemon) / LOG_FILE) == os.fstat(STDERR).st_ino

        def watch() -> None:
            while not over.wait(2 * home.timers.heartbeat_s):
                with suppress(OSError):  # The disk may be full. It is tried again.
                    if not announcement.is_intact and not over.wait(GRACE_S):
                        _take_back(home, daemon, announcement, has_log)

        watcher = threading.Thread(target=watch, name="presence", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()


def _take_back(home: ClusterHome, daemon: str, announcement: Announcement, has_log: bool) -> None:
    token_file = home.folder / TOKEN_FILE
    if not token_file.exists() or token_file.read_text().strip() != home.token:
        _give_way(f"the cluster in {home.folder} is gone")
    try:
        announcement.renew()
    except Busy as error:
        _give_way(str(error))
    if has_log:
        with open(home.folder_of(daemon) / LOG_FILE, "ab") as file:
            os.dup2(file.fileno(), STDOUT)
            os.dup2(file.fileno(), STDERR)
    log.warning("%s found its folder wiped or its address damaged, and is announced again", daemon)


def _give_way(reason: str) -> None:
    """At once, since a clean stop would write to a folder that may be another's."""
    log.critical("%s", reason)
    os._exit(1)
