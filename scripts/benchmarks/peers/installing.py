"""Fetching peers from their registries into a cache, once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minidfs" / "peers"
PROGRAMS = Path(__file__).with_name("programs")

# mrjob needs distutils and pipes, which newer Pythons lack.
PYTHON_PEERS = ("dask[dataframe]", "pyspark==4.1.4", "mrjob==0.7.4", "setuptools", "standard-pipes")


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    if not (folder / "complete").exists():
        print(f"Installing {name} into {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)  # Safe: the remains of an interrupted install.
        folder.mkdir(parents=True)
        fill(folder)
        (folder / "complete").touch()
    return folder


def peers_python() -> Path:
    """A Python of our own version, with Dask, PySpark and mrjob."""

    def fill(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PYTHON_PEERS], check=True)

    return cached("python{}.{}".format(*sys.version_info), fill) / "bin/python"


def python_peer_versions() -> str:
    folders = [str(folder) for folder in peers_python().parents[1].glob("lib/*/site-packages")]
    versions = {package.name: package.version for package in distributions(path=folders)}
    return ", ".join(f"{name} {versions[name]}" for name in ("dask", "pandas", "pyspark", "mrjob"))
