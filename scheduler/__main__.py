"""`python -m scheduler HOME` runs a cluster's scheduler in the foreground."""

from typing import NoReturn

from dfswire.clock import Clock
from dfswire.cluster.home import SCHEDULER, ClusterHome
from dfswire.daemon import run_from_command_line, run_in_foreground
from dfswire.rpc.network import Network
from scheduler.server import serve


def main(home: ClusterHome) -> NoReturn:
    run_in_foreground(home, SCHEDULER, lambda: serve(home, Clock(), Network()))


if __name__ == "__main__":
    run_from_command_line(main, "scheduler")
