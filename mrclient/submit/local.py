"""`-r local`: each task in a process of its own on this machine, as under mrjob's local runner.

A task is loaded from the job's bundle, as on a cluster, so it shares no variable with another.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from dfswire.messages.tasks import PYTHON_VARIABLES, Task, TaskFailure, TaskResult
from mrclient.engine.program import BaseProgram, pack, unpack
from mrclient.engine.task import run_task
from mrclient.submit.committer import Finished, scratch_folder
from mrclient.submit.inline import InlineContext, run_in_process
from mrclient.submit.inputs import Dfs, open_input
from mrclient.submit.progress import Observer


@contextmanager
def run_in_children(
    program: BaseProgram, arguments: Sequence[str], output: str | None, observer: Observer, dfs: Dfs
) -> Iterator[Finished]:
    with scratch_folder() as bundle:
        unpack(pack(program), bundle)
        elsewhere = partial(_run_in_child, bundle)
        with run_in_process(program, arguments, output, observer, dfs, elsewhere) as finished:
            yield finished


def _run_in_child(
    bundle_folder: Path, task: Task, context: InlineContext
) -> TaskResult | TaskFailure:
    """What the task prints goes to our stderr."""
    request, reply = context.scratch / "request", context.scratch / "reply"
    portable = replace(context, opener=partial(open_input, dfs=Dfs()), show=None)
    request.write_bytes(pickle.dumps((task, bundle_folder, portable, reply)))
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, request],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | PYTHON_VARIABLES,
            encoding="utf-8",
            errors="replace",
        ) as child,
        killing_on_exit(child),
    ):
        sys.stderr.writelines(child.stdout or ())
        status = child.wait()
    if not reply.exists():
        return TaskFailure(
            f"the process of {task.kind} task {task.index} ended with status {status}"
        )
    outcome: TaskResult | TaskFailure = pickle.loads(reply.read_bytes())
    return outcome


@contextmanager
def killing_on_exit(child: subprocess.Popen[Any]) -> Iterator[None]:
    """If the child outlives the block, it is killed, with all that it has started."""
    try:
        yield
    finally:
        if child.poll() is None:
            for process in psutil.Process(child.pid).children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            child.kill()


def _main() -> None:
    task, bundle_folder, context, reply = pickle.loads(Path(sys.argv[1]).read_bytes())
    outcome = run_task(task, bundle_folder, context, check_room=context.check_room)
    reply.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _main()
