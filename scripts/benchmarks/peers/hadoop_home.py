"""Lays out a HADOOP_HOME: commands, jars, and settings that keep every listener on loopback."""

import os
import secrets
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

from scripts.benchmarks.peers.installing import PROGRAMS, hadoop_additions, hadoop_jars

Settings = dict[str, object]

_ANY_PORT = "127.0.0.1:0"
_JAVA = "-Djava.net.preferIPv4Stack=true --add-opens=java.base/java.lang=ALL-UNNAMED"
_QUICK_JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
    " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
_POLL_MS = 250
_CONTAINER_MIB = 2048
_LOGGING = """log.level=INFO
log4j.rootLogger=${log.level},console
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.follow=true
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
"""


def lay_out(home: Path, yarn: bool, for_timing: bool) -> None:
    jars, conf = hadoop_jars(), home / "etc/hadoop"
    for application in ("hdfs", "datanode", "static"):  # The jars lack HDFS's pages.
        (conf / "webapps" / application).mkdir(parents=True)
    (home / "bin").mkdir()
    for command in ("hadoop", "hdfs", "yarn", "mapred"):
        shutil.copy(PROGRAMS / "hadoop/launcher", home / "bin" / command)
    for tool, place in (("streaming", "tools/lib"), ("mapreduce-examples", "mapreduce")):
        (folder := home / "share/hadoop" / place).mkdir(parents=True)
        shutil.copy(next(jars.glob(f"hadoop-{tool}-*.jar")), folder)

    java = _JAVA if for_timing else f"{_JAVA} {_QUICK_JAVA}"
    class_path = f"{conf}:{jars}/lib/*"
    # Java expands no `*` in a file of options.
    each = ":".join(map(str, [conf, *sorted(jars.glob("lib/*.jar")), hadoop_additions()]))
    (conf / "java-options").write_text(f'{java} -Xmx1000m -cp "{each}"\n')
    (conf / "log4j.properties").write_text(_LOGGING)
    (conf / "http-secret").write_text(secrets.token_hex())
    with ExitStack() as reserved:

        def address() -> str:
            listener = reserved.enter_context(socket.create_server(("127.0.0.1", 0)))
            return f"127.0.0.1:{listener.getsockname()[1]}"

        files = _hdfs(home, address(), address(), for_timing)
        if yarn:
            files |= _yarn(java, class_path, {name: address() for name in _YARN_ADDRESSES})
    if yarn and for_timing:
        for name, settings in _tuning(os.cpu_count() or 1).items():
            files[name] |= settings
    for name, settings in files.items():
        properties = "".join(
            f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
            for key, value in settings.items()
        )
        (conf / f"{name}.xml").write_text(f"<configuration>\n{properties}</configuration>\n")


def loopback_agent() -> str:
    return f"-javaagent:{hadoop_additions()}"


def _hdfs(home: Path, rpc: str, web: str, for_timing: bool) -> dict[str, Settings]:
    core: Settings = {
        "fs.defaultFS": f"hdfs://{rpc}",
        "daemon": "client",  # Each daemon overrides this with -Ddaemon.
        "hadoop.tmp.dir": f"{home}/data/${{daemon}}",
        "hadoop.http.authentication.signature.secret.file": home / "etc/hadoop/http-secret",
    }
    hdfs: Settings = {
        "dfs.namenode.rpc-address": rpc,
        "dfs.namenode.http-address": web,
        "dfs.namenode.safemode.extension": 0,
        "dfs.datanode.address": _ANY_PORT,
        "dfs.datanode.http.address": _ANY_PORT,
        "dfs.datanode.ipc.address": _ANY_PORT,
        "dfs.datanode.hostname": "127.0.0.1",
        # As minidfs does.
        "dfs.datanode.synconclose": str(for_timing).lower(),
        "dfs.blocksize": 64 * 2**20,
    }
    if not for_timing:
        # An append that comes before all three nodes have reported the block would seek a fourth.
        hdfs["dfs.client.block.write.replace-datanode-on-failure.policy"] = "NEVER"
        hdfs["dfs.client.block.write.locateFollowingBlock.initial.delay.ms"] = 20
        hdfs["dfs.client.block.write.locateFollowingBlock.retries"] = 12
    return {"core-site": core, "hdfs-site": hdfs}


_YARN_ADDRESSES = (
    *(f"yarn.resourcemanager.{part}address" for part in ("", "admin.", "scheduler.", "webapp.")),
    "yarn.resourcemanager.resource-tracker.address",
    *(f"yarn.nodemanager.{part}address" for part in ("", "localizer.", "webapp.")),
    *(f"mapreduce.jobhistory.{part}address" for part in ("", "admin.", "webapp.")),
)


def _yarn(java: str, class_path: str, addresses: Settings) -> dict[str, Settings]:
    yarn: Settings = {
        **{name: value for name, value in addresses.items() if name.startswith("yarn.")},
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": _POLL_MS,
        "yarn.nodemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.log-dirs": "${hadoop.tmp.dir}/logs",
        "yarn.nodemanager.resource.memory-mb": 6144,
        "yarn.nodemanager.container-monitor.enabled": "false",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.log-aggregation-enable": "true",
    }
    mapreduce: Settings = {
        **{name: value for name, value in addresses.items() if name.startswith("mapreduce.")},
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": class_path,
        "mapreduce.shuffle.port": 0,
        "mapreduce.admin.map.child.java.opts": java,
        "mapreduce.admin.reduce.child.java.opts": java,
        "mapreduce.client.completion.pollinterval": _POLL_MS,
        "mapreduce.client.progressmonitor.pollinterval": _POLL_MS,
        "yarn.app.mapreduce.am.admin-command-opts": f"{java} {loopback_agent()}",
        "yarn.app.mapreduce.am.resource.mb": 1024,
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": _POLL_MS,
    }
    queues: Settings = {
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
        "yarn.scheduler.capacity.node-locality-delay": -1,
    }
    return {"yarn-site": yarn, "mapred-site": mapreduce, "capacity-scheduler": queues}


def _tuning(cores: int) -> dict[str, Settings]:
    """What suits one small machine, where Hadoop's defaults expect many large ones."""
    mapreduce: Settings = {
        "mapreduce.map.memory.mb": _CONTAINER_MIB,
        "mapreduce.reduce.memory.mb": _CONTAINER_MIB,
        # A small job runs in its ApplicationMaster, if that is as large as a task's container.
        "mapreduce.job.ubertask.enable": "true",
        "yarn.app.mapreduce.am.resource.mb": _CONTAINER_MIB,
        "yarn.app.mapreduce.am.command-opts": f"-Xmx{_CONTAINER_MIB * 4 // 5}m {_QUICK_JAVA}",
        # A map spills once, and a reducer keeps what it has fetched in memory.
        "mapreduce.task.io.sort.mb": 400,
        "mapreduce.reduce.input.buffer.percent": 0.7,
        # Neither a waiting reducer nor a second attempt takes a core from a map.
        "mapreduce.job.reduce.slowstart.completedmaps": 1.0,
        "mapreduce.map.speculative": "false",
        "mapreduce.reduce.speculative": "false",
        "mapreduce.client.submit.file.replication": 3,
    }
    return {
        "mapred-site": mapreduce,
        # A task for each core, and the ApplicationMaster.
        "yarn-site": {"yarn.nodemanager.resource.memory-mb": (cores + 1) * _CONTAINER_MIB},
        # An ApplicationMaster lingers after its job, and the next must not wait for it.
        "capacity-scheduler": {"yarn.scheduler.capacity.maximum-am-resource-percent": 1.0},
    }
