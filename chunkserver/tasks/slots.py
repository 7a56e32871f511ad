"""The attempts that this node is running, and the files that they leave for reducers."""

import os
import pickle
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from msgspec.structs import replace

from chunkserver.storage.folder import JOBS_FOLDER
from chunkserver.tasks import channel
from chunkserver.tasks.channel import Briefing, Outcome, Preload, Progress, Started, Staying
from chunkserver.tasks.disk_space import DiskSpace
from chunkserver.tasks.logs import LogArchive, log_file
from chunkserver.tasks.process_pool import Spawner, Standby
from dfswire.cluster.home import ClusterHome
from dfswire.messages.jobs import PYTHON_VERSION
from dfswire.messages.tasks import TaskFailure
from dfswire.messages.workers import AttemptStatus, Launch, StepId
from dfswire.rpc.network import Network


def step_folder(node_folder: Path, job: str, step: int) -> Path:
    return node_folder / JOBS_FOLDER / f"{job}.{step}"


@dataclass
class _Attempt:
    step: StepId
    status: AttemptStatus
    guard: Connection | None = None
    killed: bool = False


class Slots:
    def __init__(self, home: ClusterHome, node: str, network: Network) -> None:
        self._home = home
        self._node = node
        self._folder = home.folder_of(node)
        self._network = pickle.dumps(network)
        self._spawner = Spawner()
        self._standby = Standby()
        self._cleaner = ThreadPoolExecutor(1, "clean")
        self._lock = threading.Lock()
        self._attempts: dict[str, _Attempt] = {}
        self._steps: set[StepId] = set()
        self.changed = threading.Event()
        # Safe: the scheduler sees that this node has restarted, and runs its maps again.
        for leftover in (self._folder / JOBS_FOLDER).iterdir():
            shutil.rmtree(leftover, ignore_errors=True)
        # A machine's logs may take as much as its reserve. A local cluster's nodes share that.
        nodes_here = 1 if home.machine else len(home.settings.nodes)
        log_bytes = DiskSpace.at(self._folder).reserve_bytes // nodes_here
        self._logs = LogArchive(self._folder, log_bytes)
        self._cleaner.submit(self._logs.load)

    def statuses(self) -> tuple[AttemptStatus, ...]:
        return tuple(attempt.status for attempt in self._attempts.values())

    def steps(self) -> tuple[StepId, ...]:
        return tuple(self._steps)

    def forget_ended(self, heard: tuple[AttemptStatus, ...]) -> None:
        for status in heard:
            if status.outcome:
                del self._attempts[status.attempt]

    def launch(self, launch: Launch) -> None:
        step = StepId(launch.task.job, launch.task.step)
        attempt = self._attempts[launch.attempt] = _Attempt(step, AttemptStatus(launch.attempt))
        if self._home.machine:
            if launch.python != PYTHON_VERSION:
                attempt.status = AttemptStatus(launch.attempt, 1, self._wrong_python(launch))
                self.changed.set()
                return
            launch = replace(launch, interpreter=sys.executable)
        self._steps.add(step)
        threading.Thread(target=self._run, args=(attempt, launch), daemon=True).start()

    def kill(self, name: str) -> None:
        with self._lock:
            if attempt := self._attempts.get(name):
                attempt.killed = True
                if attempt.guard:
                    _hang_up(attempt.guard)

    def clean(self, step: StepId) -> None:
        """Safe: the step is over, so no reducer will ask for this map output again."""
        if all(attempt.step != step for attempt in self._attempts.values()):
            self._steps.discard(step)
            self._standby.dismiss_step(step)
            folder = step_folder(self._folder, step.job, step.step)
            self._cleaner.submit(shutil.rmtree, folder, ignore_errors=True)

    def rest(self) -> None:
        self._standby.dismiss_idle()
        self._spawner.stop_idle_servers()

    def _wrong_python(self, launch: Launch) -> TaskFailure:
        return TaskFailure(
            f"{self._node} runs Python {PYTHON_VERSION}, and the job was submitted from Python "
            f"{launch.python}",
            hint="Install minidfs under the same minor version of Python on every machine.",
        )

    def _run(self, attempt: _Attempt, launch: Launch) -> None:
        folder = step_folder(self._folder, launch.task.job, launch.task.step)
        briefing = Briefing(
            launch,
            self._node,
            str(self._home.folder),
            str(self._folder),
            str(folder),
            str(log_file(self._folder, launch.task.job, launch.attempt)),
            self._network,
        )
        try:
            outcome = self._follow(attempt, briefing)
            while isinstance(outcome, Preload):
                briefing = replace(briefing, may_ask_to_preload=False)
                outcome = self._follow(attempt, briefing, outcome.module)
        except (OSError, EOFError):
            outcome = TaskFailure(
                f"the task's process could not be started with {launch.interpreter}, or was killed",
                hint=f"Is minidfs installed for that Python? See the log of {self._node}.",
            )
        self._clean_up_after(briefing, outcome)
        attempt.status = AttemptStatus(launch.attempt, 1, outcome)
        self.changed.set()

    def _clean_up_after(self, briefing: Briefing, outcome: Outcome) -> None:
        """Safe: only the attempt reads its scratch, and no reducer hears of a failed one's output.

        A failure may mean a full disk, so its files go at once, before the task is tried again.
        """
        self._cleaner.submit(self._logs.add, Path(briefing.log_file))
        if isinstance(outcome, TaskFailure):
            shutil.rmtree(briefing.scratch, ignore_errors=True)
            with suppress(OSError):
                briefing.map_output_file(briefing.launch.attempt).unlink()
        else:
            self._cleaner.submit(shutil.rmtree, briefing.scratch, ignore_errors=True)

    def _follow(self, attempt: _Attempt, briefing: Briefing, preload: str = "") -> Outcome:
        launch, process_group, is_staying = briefing.launch, 0, False
        guard = None if preload else self._standby.take(attempt.step, launch.limits)
        guard = guard or self._spawner.spawn_guard(launch.interpreter, preload)
        try:
            channel.send(guard, briefing)
            with self._lock:
                attempt.guard = guard
                if attempt.killed:
                    _hang_up(guard)
            while not isinstance(update := channel.receive_update(guard), Outcome):
                match update:
                    case Started():
                        process_group = update.process_group
                    case Progress():
                        attempt.status = AttemptStatus(launch.attempt, update.fraction_done)
                    case Staying():
                        is_staying = True
            return update
        except (OSError, EOFError):
            is_staying = False
            if process_group:  # Something killed the guard, so it could not clean up.
                with suppress(OSError):
                    os.killpg(process_group, signal.SIGKILL)
            raise
        finally:
            with self._lock:
                attempt.guard = None
            if is_staying and not attempt.killed:
                self._standby.keep(guard, attempt.step, launch.limits)
            else:
                guard.close()


def _hang_up(guard: Connection) -> None:
    """Close our direction only. The guard's last word tells us that its processes are gone."""
    with suppress(OSError), socket.socket(fileno=os.dup(guard.fileno())) as end:
        end.shutdown(socket.SHUT_WR)
