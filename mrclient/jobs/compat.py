"""Reading job settings from inside a task."""

import os

from mrclient.engine.settings import variable_names


def jobconf_from_env(variable: str, default: str | None = None) -> str | None:
    """A setting such as `mapreduce.map.input.file`, under its old name or its new one."""
    found = (os.environ[name] for name in variable_names(variable) if name in os.environ)
    return next(found, default)
