"""How a job's class gets from the program that submits it to a task.

As under mrjob, a task runs the job's script as `__main__`, so that it sees whatever the script sets
up before `run()`. But a script whose `__main__` block is a driver must not drive in every task.
It is imported, and is then given the variables that the driver has set. A class that no file
defines, such as one in a notebook's cell, travels pickled.
"""

import ast
import importlib
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from operator import attrgetter
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import TypeVar

import msgspec

from mrclient.engine.attempt import TaskAttempt
from mrclient.jobs.job import MRJob, Started, in_attempt
from mrclient.jobs.mrjob_shim import aliases
from mrclient.jobs.options import task_flags
from mrclient.jobs.script import (
    IMPORTED_SCRIPT,
    MAIN,
    calls_run,
    keeping_modules,
    main_blocks,
    run_script,
    take_modules,
    top_names,
)
from mrclient.jobs.side_files import local_modules

Result = TypeVar("Result")
Then = Callable[[Started], Result]

_CONSTANTS = (str, bytes, int, float, type(None), PurePath, type, FunctionType)


class PickledClass(msgspec.Struct, frozen=True, tag=True):
    """A job's class that no script defines on import, such as a notebook's, as a pickle."""

    data: bytes

    def load(self, attempt: TaskAttempt, then: Then[Result]) -> Result:
        job_class = self.unpickled()
        # `PickleProtocol` finds the cell's other classes by their names in `__main__`.
        main = sys.modules[MAIN] = ModuleType(MAIN)
        for method in (value for base in job_class.__mro__ for value in vars(base).values()):
            if isinstance(method, FunctionType) and method.__module__ == MAIN:
                vars(main).update(method.__globals__)
        return then(job_class)

    def unpickled(self) -> type[MRJob]:
        aliases.install()
        job_class: type[MRJob] = pickle.loads(self.data)
        return job_class

    def keeping_modules(self) -> AbstractContextManager[None]:
        return keeping_modules(())


class ClassInScript(msgspec.Struct, frozen=True, tag=True):
    """Where a task finds the job's class: which script to run, and how."""

    script: str
    """Relative to the working folder."""
    package: str
    module: str
    name: str
    own_modules: list[str]
    """The top-level modules that are shipped with the job."""
    is_run_as_main: bool
    argv: list[str]
    wants_task_flags: bool
    """Whether the script looks for mrjob's `--step-num` or `--mapper`, to tell if it is a task."""
    driver_variables: list[bytes]
    """Pickled dicts of values, by their dotted names."""
    driver_environment: dict[str, str]

    def load(self, attempt: TaskAttempt, then: Then[Result]) -> Result:
        """Run the user's modules afresh, and call `then` where the script would start the job."""

        def with_class(module: ModuleType, started: "Started | None") -> Result:
            self._set_driver_variables(module)
            job_class = attrgetter(self.name)(module)
            with in_attempt(None):
                return then(started if started and type(started) is job_class else job_class)

        take_modules(self.own_modules)
        if self.package and not self.is_run_as_main and self.module != MAIN:
            aliases.install()
            return with_class(importlib.import_module(self.module), None)
        name = IMPORTED_SCRIPT if self.module == MAIN else self.module
        argv = [*(task_flags(attempt.task) if self.wants_task_flags else ()), *self.argv]
        try:
            with in_attempt(attempt):
                outcome = run_script(
                    Path(self.script).absolute(),
                    MAIN if self.is_run_as_main else name,
                    argv,
                    with_class,
                    self.package,
                )
        except (Exception, SystemExit) as error:
            if self.is_run_as_main:
                error.add_note(f"As under mrjob, every task runs {self.script} as far as run().")
            raise
        return outcome.result()

    def keeping_modules(self) -> AbstractContextManager[None]:
        return keeping_modules([*self.own_modules, self.module])

    def _set_driver_variables(self, module: ModuleType) -> None:
        if self.module == MAIN:
            sys.modules[MAIN] = module  # The driver's classes and functions are pickled by name.
        os.environ.update(self.driver_environment)
        for variables in self.driver_variables:
            for path, value in pickle.loads(variables).items():
                setattr(*_owner_and_name(path, module), value)


JobCode = PickledClass | ClassInScript


def modules_of(job_class: type[MRJob]) -> Mapping[str, Path]:
    """The files that define the job, by their paths in a task's working folder."""
    home = _script_and_root(job_class)
    return local_modules(*home) if home else {}


def code_of(job: MRJob) -> JobCode:
    job_class, home = type(job), _script_and_root(type(job))
    tree = ast.parse(home[0].read_bytes() if home else "")
    wants_task_flags = any(
        isinstance(node, ast.Constant) and str(node.value).startswith(("--step-num", "--mapper"))
        for node in ast.walk(tree)
    )
    files = modules_of(job_class)
    is_main = job_class.__module__ == MAIN
    if is_main and not wants_task_flags:
        is_run_as_main = job._script_args is not None
    else:
        is_run_as_main = bool(files) and calls_run(tree)
    is_driven = is_main and not is_run_as_main
    if home is None or (is_driven and _is_defined_by_driver(job_class, tree)):
        return PickledClass(_pickled(job_class))
    return ClassInScript(
        script=home[0].relative_to(home[1]).as_posix(),
        package=job_class._package,
        module=job_class.__module__,
        name=job_class.__qualname__,
        own_modules=top_names(files),
        is_run_as_main=is_run_as_main,
        argv=job._command_line if job._script_args is None else job._script_args,
        wants_task_flags=wants_task_flags,
        driver_variables=_driver_variables(job_class, tree) if is_driven else [],
        driver_environment=_driver_environment(tree) if is_driven else {},
    )


def _script_and_root(job_class: type[MRJob]) -> tuple[Path, Path] | None:
    """The file that defines the job, and the folder that its imports start from."""
    script = job_class._script
    if script is None or not script.is_file() or "<locals>" in job_class.__qualname__:
        return None
    depth = job_class._package.count(".") + bool(job_class._package)
    return script, script.parents[depth]


def _pickled(thing: object) -> bytes:
    from mrclient.engine.pickler import own_modules_by_value, pickled  # Most jobs need neither.

    with own_modules_by_value():
        return pickled(thing, as_new_classes=True)


def _is_defined_by_driver(job_class: type[MRJob], tree: ast.Module) -> bool:
    nodes = (node for block in main_blocks(tree) for node in ast.walk(block))
    return any(isinstance(n, ast.ClassDef) and n.name == job_class.__name__ for n in nodes)


def _driver_variables(job_class: type[MRJob], tree: ast.Module) -> list[bytes]:
    """Those that the job uses, and that the driver may have changed since the import.

    A constant that nothing assigns again is left to each task's own import, since it may differ
    there for good reason, as a path that starts from `__file__` does.
    """
    from mrclient.jobs.variables import variables_of

    in_main = (node for block in main_blocks(tree) for node in ast.walk(block))
    assigned = {n.id for n in in_main if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in ast.walk(tree):
        match node:
            case ast.Global(names):
                assigned.update(names)
            case ast.Attribute(attr=name, ctx=ast.Store()):
                assigned.add(name)
    by_name: dict[str, object] = {}
    by_value: dict[str, object] = {}
    for path, value in variables_of(job_class).items():
        is_assigned = path.rpartition(".")[2] in assigned
        is_constant = type(value) is object or isinstance(value, _CONSTANTS)
        if (is_assigned or not is_constant) and _is_at(path, value):
            try:
                pickle.dumps(value)
                by_name[path] = value
            except Exception:  # A lock or a file stays as the import makes it, unless assigned.
                by_value |= {path: value} if is_assigned else {}
    return [pickle.dumps(by_name), *([_pickled(by_value)] if by_value else [])]


def _driver_environment(tree: ast.Module) -> dict[str, str]:
    """The environment variables that the script sets, as in `os.environ["K"] = "3"`."""
    names = (
        str(node.slice.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
        if isinstance(node.ctx, ast.Store) and ast.unparse(node.value).endswith("environ")
    )
    return {name: os.environ[name] for name in names if name in os.environ}


def _is_at(path: str, value: object) -> bool:
    """Whether the script can reach the value by this name. One in a closure it cannot."""
    with suppress(AttributeError, ImportError, ValueError):
        owner, name = _owner_and_name(path, sys.modules[MAIN])
        return vars(owner).get(name, _is_at) is value
    return False


def _owner_and_name(path: str, script: ModuleType) -> tuple[object, str]:
    owner, _, name = path.rpartition(".")
    if not owner:
        return script, name
    is_in_script = hasattr(script, owner.partition(".")[0])
    return attrgetter(owner)(script) if is_in_script else pkgutil.resolve_name(owner), name
