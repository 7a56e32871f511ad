"""A daemon's process, from its command line to its exit status."""

import logging
import os
import sys
from collections.abc import Callable, Coroutine
from typing import NoReturn

import uvloop

from dfswire.cluster.home import ClusterHome, check_local_disk
from dfswire.errors import BadRequest, NotFound, describe_error

log = logging.getLogger(__name__)

Serve = Callable[[], Coroutine[None, None, None]]


def run_from_command_line(main: Callable[..., NoReturn], package: str, *optional: str) -> NoReturn:
    """Be `python -m PACKAGE HOME`. `main` gets the cluster, and any of the `optional` arguments."""
    arguments = sys.argv[1:]
    if not 1 <= len(arguments) <= 1 + len(optional) or any(a.startswith("-") for a in arguments):
        usage = " ".join(["HOME", *(f"[{name}]" for name in optional)])
        print(f"usage: python -m {package} {usage}", file=sys.stderr)
        print("HOME is the cluster's folder, as in DFS_HOME", file=sys.stderr)
        sys.exit(2)
    try:
        main(ClusterHome(arguments[0]), *arguments[1:])
    except OSError as error:
        sys.exit(f"{package}: {describe_error(error)}")


def name_here(home: ClusterHome, kind: str, name: str | None) -> str:
    """The daemon of this kind that the user named, or else this machine's first."""
    names = home.names_here(kind)
    if not names:
        raise NotFound(f"{name or kind} has no place on this machine; see `dfs cluster status`")
    if name not in (None, *names):
        raise BadRequest(f"name one of this machine's: {', '.join(names)}")
    return name or names[0]


def run_in_foreground(home: ClusterHome, daemon: str, serve: Serve) -> NoReturn:
    """Check that the daemon can run here, make its folder, and `run` it."""
    check_local_disk(home.folder)
    os.umask(0o077)
    home.folder_of(daemon).mkdir(parents=True, exist_ok=True)
    run(daemon, serve)


def run(daemon: str, serve: Serve) -> NoReturn:
    """Serve until stopped, and end the process. If it fails, the last line logged says why."""
    status = 1
    try:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s: %(message)s")
        uvloop.new_event_loop().run_until_complete(serve())
        status = 0
    except OSError as error:
        log.critical("%s", describe_error(error))
    except BaseException:
        log.critical("%s failed", daemon, exc_info=True)
    finally:
        # Its threads never end by themselves, and whatever it promised is on disk already.
        os._exit(status)
