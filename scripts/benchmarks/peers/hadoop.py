"""A real Hadoop on loopback: a NameNode and three DataNodes, and YARN if it is asked for.

The benchmarks time it, and the differential tests compare with it. It has no native library.
"""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener
from xml.etree import ElementTree

import psutil

from scripts.benchmarks.peers.hadoop_home import lay_out, loopback_agent

DATANODES = 3
RUNNING_HOME = "REAL_HADOOP_HOME"
"""The environment variable that names a running Hadoop, for the tests to use."""
START_LIMIT_S = 170

_IN_TOOL_LOOP = {
    ("hadoop", "fs"),
    *(("hdfs", tool) for tool in ("dfs", "dfsadmin", "fsck")),
    *(("hdfs", tool) for tool in ("lsSnapshot", "lsSnapshottableDir", "snapshotDiff")),
}

Finished = subprocess.CompletedProcess[bytes]


class Hadoop:
    """A client of the Hadoop whose HADOOP_HOME is `home`. Close it after use."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.settings = {
            setting.findtext("name"): setting.findtext("value")
            for file in home.glob("etc/hadoop/*.xml")
            for setting in ElementTree.parse(file).getroot()
        }
        self.url = self.settings["fs.defaultFS"]
        self.web_url = f"http://{self.settings['dfs.namenode.http-address']}"
        self.has_yarn = "yarn.resourcemanager.address" in self.settings
        self.streaming_jar = next(home.glob("share/hadoop/tools/lib/*.jar"))
        self.examples_jar = next(home.glob("share/hadoop/mapreduce/*.jar"))
        self.daemons: list[subprocess.Popen[bytes]] = []
        """Empty if another process started them."""
        self._tool_loop: subprocess.Popen[bytes] | None = None

    @property
    def environment(self) -> dict[str, str]:
        """For a program that looks for Hadoop, such as mrjob."""
        path = f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}"
        return os.environ | {"HADOOP_HOME": str(self.home), "PATH": path}

    def run(
        self, *command: object, stdin: bytes = b"", cwd: Path | None = None, user: str = ""
    ) -> Finished:
        """Runs `hadoop`, `hdfs`, `yarn` or `mapred`. File commands share one JVM, in turn."""
        words = [str(word) for word in command]
        if tuple(words[:2]) not in _IN_TOOL_LOOP:
            return self.run_in_new_jvm(*words, stdin=stdin, cwd=cwd, user=user)
        loop = self._tool_loop = self._tool_loop or subprocess.Popen(
            [self.home / "bin/hadoop", "tool-loop"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert loop.stdin and loop.stdout
        texts = [os.path.abspath(cwd or "."), user or getpass.getuser(), *words[1:]]
        try:
            loop.stdin.write(b",".join(map(b64encode, [stdin, *map(os.fsencode, texts)])) + b"\n")
            loop.stdin.flush()
            status, out, err = loop.stdout.readline().split(b",")
        except BaseException:
            self.close()  # Or the next command would get this one's reply.
            raise
        return subprocess.CompletedProcess(words, int(status), b64decode(out), b64decode(err))

    def run_in_new_jvm(
        self, *command: object, stdin: bytes = b"", cwd: Path | None = None, user: str = ""
    ) -> Finished:
        program, *arguments = map(str, command)
        return subprocess.run(
            [self.home / "bin" / program, *arguments],
            input=stdin,
            cwd=cwd,
            env=self.environment | {"HADOOP_USER_NAME": user or getpass.getuser()},
            capture_output=True,
        )

    def close(self) -> None:
        if loop := self._tool_loop:
            self._tool_loop = None
            with suppress(BrokenPipeError), loop:
                loop.kill()


@contextmanager
def running_hadoop(folder: Path, yarn: bool = False, for_timing: bool = False) -> Iterator[Hadoop]:
    """`for_timing` gives Java's default compiler, synced writes and a tuned YARN.

    Without it, Hadoop starts sooner.
    """
    folder.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)  # Safe: it was made just now, for this Hadoop alone.
        lay_out(folder.absolute(), yarn, for_timing)
        hadoop = Hadoop(folder.absolute())
        stack.callback(hadoop.close)
        (folder / "logs").mkdir()

        def start(name: str, program: str, *arguments: str) -> subprocess.Popen[bytes]:
            options = f"-Ddaemon={name} -Dlog.level=WARN"
            if program != "hdfs":
                options += f" {loopback_agent()}"
            environment = hadoop.environment | {"HADOOP_OPTS": options, "JAVA_HOME": _java_home()}
            with (folder / f"logs/{name}.log").open("ab") as log:
                command = [hadoop.home / "bin" / program, *arguments]
                daemon = subprocess.Popen(
                    command, stdout=log, stderr=log, env=environment, cwd=folder
                )
            stack.callback(_kill_with_children, daemon)
            return daemon

        if start("namenode", "hdfs", "namenode", "-format", "-nonInteractive").wait():
            raise _failure(hadoop)
        daemons = [("namenode", "hdfs", "namenode")]
        daemons += [(f"datanode{number}", "hdfs", "datanode") for number in range(DATANODES)]
        hadoop.daemons += [start(*daemon) for daemon in daemons]
        deadline = time.monotonic() + START_LIMIT_S

        def wait_until(is_ready: Callable[[Hadoop], bool]) -> None:
            while not is_ready(hadoop):
                if time.monotonic() > deadline or any(d.poll() is not None for d in hadoop.daemons):
                    raise _failure(hadoop)
                time.sleep(0.1)

        wait_until(_hdfs_is_ready)
        if yarn:
            hadoop.daemons += [start(n, "yarn", n) for n in ("resourcemanager", "nodemanager")]
            hadoop.daemons.append(start("historyserver", "mapred", "historyserver"))
            wait_until(_yarn_is_ready)
        yield hadoop


def _hdfs_is_ready(hadoop: Hadoop) -> bool:
    beans = _beans(hadoop.web_url, "NameNode,name=FSNamesystemState")
    return [(b["NumLiveDataNodes"], b["FSState"]) for b in beans] == [(DATANODES, "Operational")]


def _yarn_is_ready(hadoop: Hadoop) -> bool:
    url = f"http://{hadoop.settings['yarn.resourcemanager.webapp.address']}"
    host, port = str(hadoop.settings["mapreduce.jobhistory.address"]).split(":")
    with suppress(OSError), socket.create_connection((host, int(port))):
        return any(b["NumActiveNMs"] for b in _beans(url, "ResourceManager,name=ClusterMetrics"))
    return False


def _beans(url: str, service: str) -> Any:
    """A daemon's figures, or none while it starts."""
    opener = build_opener(ProxyHandler({}))
    with suppress(OSError, ValueError), opener.open(f"{url}/jmx?qry=Hadoop:service={service}") as r:
        return json.load(r)["beans"]
    return []


def _failure(hadoop: Hadoop) -> RuntimeError:
    logs = (f"== {log.name}\n{log.read_text()}" for log in sorted(hadoop.home.glob("logs/*")))
    return RuntimeError("Hadoop did not start:\n" + "".join(logs))


def _java_home() -> str:
    return str(Path(shutil.which("java") or "java").resolve().parents[1])


def _kill_with_children(daemon: subprocess.Popen[bytes]) -> None:
    """A NodeManager's containers have sessions of their own, and would outlive it."""
    if daemon.poll() is None:
        process = psutil.Process(daemon.pid)
        process.suspend()  # So that it starts no more.
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    daemon.wait()
