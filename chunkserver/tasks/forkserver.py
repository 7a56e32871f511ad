"""The fork server: a Python that has imported the engine, and forks a guard for each attempt.

Forking takes a few milliseconds, where starting Python takes a hundred. The server is started
afresh, has one thread and never runs user code, so every task begins from the same clean state.
It ends when its chunkserver closes the socket on its standard input.
"""

import gc
import os
import signal
import socket
import traceback
from multiprocessing.connection import Connection

import mrclient.files.writing
import mrclient.jobs.generator  # noqa: F401 - imported once here, and not by each task
from chunkserver.tasks.guard import guard_attempt


def main() -> None:
    chunkserver = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the guards.
    gc.freeze()  # Or the collector would touch, and so copy, every page in every task.
    while descriptors := socket.recv_fds(chunkserver, 1, 1)[1]:
        if os.fork() == 0:
            try:
                chunkserver.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                guard_attempt(Connection(descriptors[0]))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(descriptors[0])


if __name__ == "__main__":
    main()
