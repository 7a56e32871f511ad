"""`python -m namenode HOME` runs a cluster's NameNode in the foreground."""

from typing import NoReturn

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.daemon import run_from_command_line, run_in_foreground
from namenode.server import serve


def main(home: ClusterHome) -> NoReturn:
    run_in_foreground(home, NAMENODE, lambda: serve(home, Clock()))


if __name__ == "__main__":
    run_from_command_line(main, "namenode")
