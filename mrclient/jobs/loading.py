"""Importing a job script, and finding the job in it."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from dfswire.errors import DfsError, JobError
from mrclient.compat import aliases
from mrclient.engine.failures import hint_for, user_traceback
from mrclient.jobs.job import MRJob, importing_script

SCRIPT_MODULE = "__job__"
"""Like `__main__`, a name that no script's own name can make clash with a real module."""


def load_script(script: Path, args: Sequence[str]) -> MRJob:
    """The script's job, with `args` as its command line.

    Wrong usage and `--help` end in `SystemExit`, as they do under `python script.py`.
    """
    if script.suffix not in ("", ".py") and any(arg.endswith(".py") for arg in args):
        raise JobError("is no Python script: name the job first, and then its input", str(script))
    if not script.is_file():
        raise JobError("no such job script", str(script))
    path = script.resolve()
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    with explaining_errors(f"cannot load {script}"):
        return _job_class(import_script(path), path)._from_command_line(args)


def import_script(script: Path) -> ModuleType:
    aliases.install()
    module = sys.modules[SCRIPT_MODULE] = ModuleType(SCRIPT_MODULE)
    module.__file__ = str(script)
    token = importing_script.set(True)
    try:
        exec(compile(script.read_bytes(), script, "exec"), vars(module))
    finally:
        importing_script.reset(token)
    return module


@contextmanager
def explaining_errors(heading: str) -> Iterator[None]:
    """Turn an exception in user code into a `JobError` that shows the user's part of it."""
    try:
        yield
    except DfsError:
        raise
    except Exception as error:
        # The hints about missing things speak of shipping them, which has not begun yet.
        hint = "" if isinstance(error, ImportError | OSError) else hint_for(error)
        lines = [f"{heading}:", user_traceback(error), *([f"Hint: {hint}"] if hint else [])]
        raise JobError("\n".join(lines)) from error


def _job_class(module: ModuleType, script: Path) -> type[MRJob]:
    jobs = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, MRJob) and value is not MRJob
    }
    started = {jobs[name] for name in _names_run(script) if name in jobs}
    defined = {job for job in jobs.values() if job.__module__ == SCRIPT_MODULE}
    candidates = started or defined or set(jobs.values())
    if not candidates:
        raise JobError("defines no job: derive a class from mrclient.MRJob", script.name)
    if len(candidates) > 1:
        names = sorted(job.__name__ for job in candidates)
        raise JobError(
            f"has several jobs ({', '.join(names)}): call run() on just one of them, "
            f"as in `{names[0]}.run()`",
            script.name,
        )
    return candidates.pop()


def _names_run(script: Path) -> Iterator[str]:
    """Each `Name` in a `Name.run()` or `Name().run()`. The `__main__` guard hides the call."""
    for node in ast.walk(ast.parse(script.read_bytes())):
        match node:
            case ast.Call(ast.Attribute(ast.Name(name) | ast.Call(ast.Name(name)), "run")):
                yield name
