"""Fetching peers from their registries into a cache, once."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

from dfswire.platform.locks import lock

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minidfs" / "peers"
PROGRAMS = Path(__file__).with_name("programs")

# mrjob needs distutils and pipes, which newer Pythons lack.
_MRJOB = ("mrjob==0.7.4", "setuptools", "standard-pipes")
PYTHON_PEERS = ("dask[dataframe]", "duckdb", "pyspark==4.1.4", *_MRJOB)

HADOOP_VERSION = "3.5.0"
HADOOP_TOOLS_VERSION = "3.4.2"
"""Of Streaming and the examples: the nearest that could be had. They run on the newer Hadoop."""
_HADOOP_MODULES = (
    *("common", "hdfs", "hdfs-client", "yarn-client"),
    *(f"yarn-server-{part}" for part in ("resourcemanager", "nodemanager", "timelineservice")),
    *(f"mapreduce-client-{part}" for part in ("app", "hs", "jobclient", "shuffle")),
)
_MAVEN_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as turn:
        lock(turn.fileno())  # Another process may be installing the same.
        if not (folder / "complete").exists():
            print(f"Installing {name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)  # Safe: what an interrupted install left.
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


def peers_python() -> Path:
    """A Python of our own version, with Dask, DuckDB, PySpark and mrjob."""

    def fill(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PYTHON_PEERS], check=True)

    digest = hashlib.sha256(" ".join(PYTHON_PEERS).encode()).hexdigest()
    name = "python{}.{}".format(*sys.version_info)
    return cached(f"{name}-{digest[:12]}", fill) / "bin/python"


def python_peer_versions() -> str:
    folders = [str(folder) for folder in peers_python().parents[1].glob("lib/*/site-packages")]
    versions = {package.name: package.version for package in distributions(path=folders)}
    names = "dask", "pandas", "duckdb", "pyspark", "mrjob"
    return ", ".join(f"{name} {versions[name]}" for name in names)


def hadoop_jars() -> Path:
    """A folder with the jars of Streaming and the examples, and all the others in `lib`."""

    def fill(folder: Path) -> None:
        dependencies = "".join(
            f"<dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-{module}"
            f"</artifactId><version>{HADOOP_VERSION}</version></dependency>"
            for module in _HADOOP_MODULES
        )
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>minidfs</groupId>"
            "<artifactId>peer</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )

        def maven(goal: str, *options: str) -> None:
            command = ["mvn", "--batch-mode", "--quiet", f"{_MAVEN_PLUGIN}:{goal}", *options]
            subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)

        maven("copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib")
        for tool in ("streaming", "mapreduce-examples"):
            artifact = f"org.apache.hadoop:hadoop-{tool}:{HADOOP_TOOLS_VERSION}"
            maven("copy", f"-Dartifact={artifact}", "-DoutputDirectory=.")

    if missing := [name for name in ("mvn", "javac") if not shutil.which(name)]:
        raise SystemExit(f"Hadoop needs Maven and a JDK 17; not on PATH: {', '.join(missing)}")
    return cached(f"hadoop-{HADOOP_VERSION}", fill)


def hadoop_additions() -> Path:
    """A jar of our own Java programs, compiled again whenever they change."""
    sources, jars = sorted(PROGRAMS.glob("hadoop/*.java")), hadoop_jars()

    def fill(folder: Path) -> None:
        (folder / "manifest").write_text(
            "Premain-Class: LoopbackOnly\nCan-Retransform-Classes: true\n"
        )
        javac = ["javac", "-proc:none", "-cp", f"{jars}/lib/*", "-d", "classes", *sources]
        subprocess.run(javac, cwd=folder, check=True)
        jar = ["jar", "cfm", "additions.jar", "manifest", "-C", "classes", "."]
        subprocess.run(jar, cwd=folder, check=True)

    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    return cached(f"{jars.name}-additions-{digest[:12]}", fill) / "additions.jar"
