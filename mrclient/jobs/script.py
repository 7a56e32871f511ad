"""Running a job's script as far as the call that starts its job, and finding the job there."""

import ast
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import TypeVar

from dfswire.errors import DfsError, JobError
from mrclient.engine.failures import hint_for, user_traceback
from mrclient.jobs.job import MRJob, Started, on_start
from mrclient.jobs.mrjob_shim import aliases
from mrclient.jobs.side_files import local_modules

MAIN = "__main__"
IMPORTED_SCRIPT = "__job__"
"""Like `__main__`, a name that no script's own name can make clash with a real module."""

Result = TypeVar("Result")


class _EndOfScript(BaseException):
    """Stops a script at its call of `run()`. What follows is only for `python job.py` to run."""


def with_job_of(script: Path, args: Sequence[str], then: Callable[[MRJob], Result]) -> Result:
    """Call `then` with the script's job, which has `args` as its command line.

    Wrong usage and `--help` end in `SystemExit`, as they do under `python script.py`.
    """
    if script.suffix not in ("", ".py") and any(arg.endswith(".py") for arg in args):
        raise JobError("is no Python script: name the job first, and then its input", str(script))
    if not script.is_file():
        raise JobError("no such job script", str(script))
    path, heading = script.resolve(), f"cannot load {script}"
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))

    def with_job(module: ModuleType, started: "Started | None") -> Result:
        with explaining_errors(heading):
            if isinstance(started, MRJob) and started._command_line == sys.argv[1:]:
                job = started
            else:
                job = (started or _only_job(module, path))._from_command_line(sys.argv[1:])
        job._script_args = list(args) if module.__name__ == MAIN else None
        return then(job)

    with keeping_modules(top_names(local_modules(path, path.parent))), explaining_errors(heading):
        tree = ast.parse(path.read_bytes(), path)
        is_run = calls_run(tree)
        if main_blocks(tree) and not is_run:
            note = "note: the script's __main__ block is a driver, so only `python` runs it"
            print(note, file=sys.stderr)
        outcome = run_script(path, MAIN if is_run else IMPORTED_SCRIPT, args, with_job)
    return outcome.result()


def run_script(
    script: Path,
    name: str,
    args: Sequence[str],
    then: Callable[[ModuleType, "Started | None"], Result],
    package: str = "",
) -> Future[Result]:
    """Run a script as the module `name`, and call `then` with the module and the job it started.

    As `__main__`, `then` is called from inside `run()`, where a `with` or `try` around that call
    is still in force. The script's faults are raised. Those of `then` are kept in the future, out
    of reach of the script's `except` clauses.
    """
    aliases.install()
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = str(script), package
    sys.argv = [str(script), *args]
    outcome: Future[Result] = Future()

    def finish(started: "Started | None") -> None:
        token = on_start.set(None)
        try:
            if not outcome.done():
                outcome.set_result(then(module, started))
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            on_start.reset(token)

    def start(started: Started) -> None:
        if name == MAIN:
            finish(started)
            raise _EndOfScript

    token = on_start.set(start)
    try:
        exec(_compiled(script.read_bytes(), script), vars(module))
    except BaseException:
        if not outcome.done():
            raise
    finally:
        on_start.reset(token)
    finish(None)
    return outcome


@lru_cache(1)
def _compiled(source: bytes, script: Path) -> CodeType:
    return compile(source, script, "exec")


def calls_run(tree: ast.Module) -> bool:
    """Whether the script starts a job itself. A driver's `runner.run()` does not count."""
    nodes = list(ast.walk(tree))
    classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
    has_driver = any(getattr(node, "attr", "") == "make_runner" for node in nodes)
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Call(receiver) | receiver, "run" | "execute"), [], []):
                if not has_driver or ast.unparse(receiver) in classes:
                    return True
    return False


def main_blocks(tree: ast.Module) -> list[ast.If]:
    return [s for s in tree.body if isinstance(s, ast.If) and MAIN in ast.unparse(s.test)]


def top_names(files: Iterable[str]) -> list[str]:
    """The top-level modules that the user's files make up."""
    tops = {file.partition("/")[0].removesuffix(".py") for file in files}
    return sorted(tops - sys.stdlib_module_names)


def take_modules(tops: Collection[str]) -> dict[str, ModuleType]:
    """Make Python forget the modules of these packages, so that an import runs them again."""
    names = [name for name in sys.modules if name.partition(".")[0] in tops]
    # Compiled modules stay, since many refuse to be loaded twice.
    sources = (
        n for n in names if (getattr(sys.modules[n], "__file__", "") or ".py").endswith(".py")
    )
    return {name: sys.modules.pop(name) for name in sources}


@contextmanager
def keeping_modules(tops: Collection[str]) -> Iterator[None]:
    """Afterwards these packages, `__main__` and `sys.argv` are the caller's own again."""
    kept, argv = {MAIN: sys.modules[MAIN]} | take_modules(tops), sys.argv
    try:
        yield
    finally:
        take_modules(tops)
        sys.modules.update(kept)
        sys.argv = argv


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


def _only_job(module: ModuleType, script: Path) -> type[MRJob]:
    """The job of a script that has started none."""
    classes = (value for value in vars(module).values() if isinstance(value, type))
    jobs = {job for job in classes if issubclass(job, MRJob) and job is not MRJob}
    candidates = {job for job in jobs if job.__module__ == module.__name__} or jobs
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
