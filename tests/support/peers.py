"""Other people's packages, installed once and kept out of the test environment."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory


def install_aside(name, requirements, sitecustomize=None):
    """A folder for PYTHONPATH that holds the requirements. It outlives the test run."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(sys.prefix) if sys.prefix != sys.base_prefix else cache
    folder = home / f"minidfs-{name}-{sys.implementation.cache_tag}"
    if not folder.exists():
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home) as scratch:
            draft = Path(scratch, "packages")
            pip = [sys.executable, "-m", "pip", "install", "--quiet"]
            subprocess.run([*pip, "--target", draft, *requirements], check=True)
            if sitecustomize:
                (draft / "sitecustomize.py").write_text(sitecustomize)
            with suppress(OSError):  # Another pytest worker was quicker.
                draft.rename(folder)
    return folder
