"""The real mrjob, kept out of the test environment so that nothing imports it by accident."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

REQUIREMENTS = [
    "mrjob==0.7.4",
    # It imports modules that later Pythons dropped: distutils and pkg_resources, then pipes.
    "setuptools<80; python_version >= '3.12'",
    "standard-pipes; python_version >= '3.13'",
]


@pytest.fixture(scope="session")
def real_mrjob():
    """A folder for PYTHONPATH. Import this fixture into a conftest, and mark the test `full`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(sys.prefix) if sys.prefix != sys.base_prefix else cache
    folder = home / f"minidfs-mrjob-0.7.4-{sys.implementation.cache_tag}"
    if not folder.exists():
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home) as scratch:
            draft = Path(scratch, "packages")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", draft]
            subprocess.run([*pip, *REQUIREMENTS], check=True)
            # A .pth file is not read from PYTHONPATH, and setuptools lends distutils through one.
            if sys.version_info >= (3, 12):
                (draft / "sitecustomize.py").write_text("import setuptools\n")
            with suppress(OSError):  # Another pytest worker was quicker.
                draft.rename(folder)
    return folder
