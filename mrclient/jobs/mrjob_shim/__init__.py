"""Running scripts that import `mrjob`, without installing a package of that name.

`dfs run` and tasks call `aliases.install()`. A plain `python` gets there through `fallback`.
"""

from pathlib import Path


def fallback_path() -> Path:
    """A folder for PYTHONPATH, which lends our `mrjob` to a Python that has no real one."""
    return Path(__file__).with_name("fallback")
