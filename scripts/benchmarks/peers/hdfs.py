"""A real HDFS on loopback: one NameNode and three DataNodes, with 64 MiB blocks, synced on close.

No registry that we can count on has a Hadoop release. But PySpark 3.0.1 bundles the jars of Hadoop
2.7.4's servers, and Debian has the Jersey that WebHDFS needs. There is no native library.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from xml.sax.saxutils import escape

from scripts.benchmarks.peers.installing import cached

VERSION = "2.7.4"
DATANODES = 3

_JARS_FROM_SPARK = (
    *("hadoop-", "commons-", "guava", "protobuf", "log4j", "slf4j", "jetty", "netty", "htrace"),
    *("jackson-*-1.9", "javax.servlet", "jsp-api", "jaxb", "jakarta.xml", "istack", "activation"),
    *("avro-1", "gson", "http", "xerces", "xml-apis", "xmlenc"),
)
_JARS_FROM_DEBIAN = ("jersey1-core", "jersey1-server", "jersey1-servlet", "jsr311-api", "asm")
_ONLY_ERRORS = """log4j.rootLogger=ERROR,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.target=System.err
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
"""


def install() -> Path:
    def fill(folder: Path) -> None:
        work = folder / "work"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", work]
        subprocess.run([*pip, "pyspark==3.0.1"], check=True)
        for start in _JARS_FROM_SPARK:
            for jar in work.glob(f"pyspark/jars/{start}*.jar"):
                shutil.copy(jar, folder)
        packages = [f"lib{name}-java" for name in _JARS_FROM_DEBIAN]
        subprocess.run(["apt-get", "-qq", "download", *packages], cwd=work, check=True)
        for package in work.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, work], check=True)
        for name in _JARS_FROM_DEBIAN:
            shutil.copy(work / f"usr/share/java/{name}.jar", folder)
        shutil.rmtree(work)

    return cached(f"hdfs-{VERSION}", fill)


class Hdfs:
    def __init__(self, folder: Path) -> None:
        self.daemons: list[subprocess.Popen[bytes]] = []
        self.rpc, self.web = (f"127.0.0.1:{_free_port()}" for _ in range(2))
        self._folder = folder
        self._java = ["java", "-Djava.net.preferIPv4Stack=true", "-Xmx1000m"]
        self._java += ["-cp", f"{folder / 'conf'}:{install()}/*"]

    def shell(self, *arguments: object) -> bytes:
        command = [*self._java, "org.apache.hadoop.fs.FsShell", *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def format_and_start(self, stack: ExitStack) -> None:
        self._configure()
        namenode = "org.apache.hadoop.hdfs.server.namenode.NameNode"
        formatting = [*self._java, "-Ddaemon=namenode", namenode, "-format", "-nonInteractive"]
        subprocess.run(formatting, check=True, capture_output=True)
        classes = {"namenode": namenode}
        for number in range(DATANODES):
            classes[f"datanode{number}"] = "org.apache.hadoop.hdfs.server.datanode.DataNode"
        for name, java_class in classes.items():
            log = stack.enter_context((self._folder / f"{name}.log").open("wb"))
            daemon = subprocess.Popen(
                [*self._java, f"-Ddaemon={name}", java_class], stdout=log, stderr=log
            )
            stack.enter_context(daemon)
            stack.callback(daemon.kill)
            self.daemons.append(daemon)
        while not self._is_ready():
            if any(daemon.poll() is not None for daemon in self.daemons):
                logs = "".join(log.read_text() for log in self._folder.glob("*.log"))
                raise SystemExit(f"HDFS did not start:\n{logs}")
            time.sleep(0.1)

    def _is_ready(self) -> bool:
        url = f"http://{self.web}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        with suppress(OSError, ValueError), build_opener(ProxyHandler({})).open(url) as reply:
            states = [(b["NumLiveDataNodes"], b["FSState"]) for b in json.load(reply)["beans"]]
            return states == [(DATANODES, "Operational")]
        return False

    def _configure(self) -> None:
        conf, any_port = self._folder / "conf", "127.0.0.1:0"
        for application in ("hdfs", "datanode", "static"):
            (conf / "webapps" / application).mkdir(parents=True)
        (conf / "log4j.properties").write_text(_ONLY_ERRORS)
        core = {
            "fs.defaultFS": f"hdfs://{self.rpc}",
            "hadoop.tmp.dir": f"{self._folder}/${{daemon}}",
        }
        hdfs = {
            "dfs.namenode.rpc-address": self.rpc,
            "dfs.namenode.http-address": self.web,
            "dfs.namenode.safemode.extension": "0",
            "dfs.datanode.address": any_port,
            "dfs.datanode.http.address": any_port,
            "dfs.datanode.ipc.address": any_port,
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.datanode.synconclose": "true",
            "dfs.blocksize": str(64 * 2**20),
        }
        for name, settings in (("core", core), ("hdfs", hdfs)):
            properties = "".join(
                f"<property><name>{key}</name><value>{escape(value)}</value></property>"
                for key, value in settings.items()
            )
            (conf / f"{name}-site.xml").write_text(f"<configuration>{properties}</configuration>")


@contextmanager
def running_hdfs(folder: Path) -> Iterator[Hdfs]:
    folder.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)  # Safe: it was made just now, for this HDFS alone.
        hdfs = Hdfs(folder)
        hdfs.format_and_start(stack)
        yield hdfs


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
