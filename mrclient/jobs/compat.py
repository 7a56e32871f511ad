"""Reading job settings from inside a task."""

import os
from collections.abc import Mapping
from typing import Any

from mrclient.engine.settings import current_name, variable_names


def jobconf_from_env(variable: str, default: str | None = None) -> str | None:
    """A setting such as `mapreduce.map.input.file`, under its old name or its new one."""
    found = (os.environ[name] for name in variable_names(variable) if name in os.environ)
    return next(found, default)


def jobconf_from_dict(jobconf: Mapping[str, Any], name: str, default: Any = None) -> Any:
    """The same, from a dict of settings."""
    found = (value for key, value in jobconf.items() if current_name(key) == current_name(name))
    return jobconf.get(name, next(found, default))
