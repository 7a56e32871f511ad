"""The class that users derive their jobs from."""

import operator
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from mrclient.engine.attempt import Attempt
from mrclient.jobs.preparing.files import path_and_name
from mrclient.jobs.preparing.options import add_standard_options
from mrclient.jobs.protocol import JSONProtocol, LineProtocol, RawValueProtocol
from mrclient.jobs.step import HOOK_NAMES, MRStep

__all__ = ["MRJob", "MRStep"]

starting_attempt: ContextVar[Attempt | None] = ContextVar("starting_attempt", default=None)
"""Set while a task makes its job instance, since a subclass's `__init__` would not pass it on."""
importing_script: ContextVar[bool] = ContextVar("importing_script", default=False)
"""Set while a script is imported for its class, when its call of `run()` must do nothing."""


class MRJob:
    """A MapReduce job. Define some of these generators, or `steps()` for several rounds:

        def mapper(self, key, value): ...
        def combiner(self, key, values): ...
        def reducer(self, key, values): ...

    Each yields (key, value) pairs, and may have an `_init` and a `_final` hook, such as
    `mapper_init(self)`, which may yield too. Every task has an instance of its own.
    """

    INPUT_PROTOCOL: ClassVar[type[LineProtocol]] = RawValueProtocol
    INTERNAL_PROTOCOL: ClassVar[type[LineProtocol]] = JSONProtocol
    OUTPUT_PROTOCOL: ClassVar[type[LineProtocol]] = JSONProtocol
    FILES: ClassVar[Sequence[str]] = ()
    """Files for each task's working folder, relative to the script. `path#name` renames one."""
    DIRS: ClassVar[Sequence[str]] = ()
    """Like `FILES`, for whole folders."""
    JOBCONF: ClassVar[Mapping[str, object]] = {}
    """Settings, such as `mapreduce.job.reduces`. Tasks read them with `jobconf_from_env`."""
    SORT_VALUES: ClassVar[bool | None] = None
    """Whether a key's values arrive sorted by their encoded form, or as they were emitted."""

    options: Namespace
    _script: ClassVar[Path | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        cls._script = Path(file).resolve() if file else None

    def __init__(self, args: Sequence[str] | None = None) -> None:
        self._attempt = starting_attempt.get()
        self._command_line = list(sys.argv[1:] if args is None else args)
        self._file_args: list[str] = []
        self.arg_parser = ArgumentParser(
            prog=self._script.name if self._script else None,
            usage="%(prog)s [options] [INPUT ...]",
        )
        add_standard_options(self.arg_parser)
        self.configure_args()
        self.load_args(self._command_line)

    @classmethod
    def run(cls) -> None:
        """Run the job as the command line says."""
        if not importing_script.get():
            from mrclient.launch.command import main  # Tasks should not pay for this import.

            main(cls(sys.argv[1:]))

    def steps(self) -> list[MRStep]:
        """The job's steps. By default there is one, made of the methods with the usual names."""
        hooks = {name: getattr(self, name) for name in HOOK_NAMES if hasattr(self, name)}
        return [MRStep(**hooks)] if hooks else []

    def configure_args(self) -> None:
        """Override this to declare options with `add_passthru_arg` and `add_file_arg`."""

    def load_args(self, args: Sequence[str]) -> None:
        """Parse the command line into `options`. Extend this to check them."""
        self.options = self.arg_parser.parse_intermixed_args(args)

    def add_passthru_arg(self, *flags: str, **settings: Any) -> None:
        """Declare an option, as for `argparse`. Tasks find its value in `options` too."""
        self.arg_parser.add_argument(*flags, **settings)

    def add_file_arg(self, *flags: str, **settings: Any) -> None:
        """Declare an option that names a local file. In a task, it names the task's copy."""
        if settings.pop("type", str) is not str:
            raise TypeError("a file option takes a string")

        def note_file(argument: str) -> str:
            path, name = path_and_name(argument)
            if self._attempt is not None:
                return name
            if argument != settings.get("default") or os.path.exists(path):
                self._file_args.append(os.path.abspath(path) + f"#{name}")
            return argument

        self.arg_parser.add_argument(*flags, type=note_file, **settings)

    def increment_counter(self, group: object, counter: object, amount: int = 1) -> None:
        """Add to a counter. The job's total counts each task once, however often it was tried."""
        amount = operator.index(amount)
        if self._attempt is not None:
            self._attempt.count(_counter_name(counter), amount, _counter_name(group))

    def set_status(self, message: object) -> None:
        """Write a line to the task's log, and show that a slow task is still alive."""
        print(f"status: {message}", file=sys.stderr)
        if self._attempt is not None:
            self._attempt.report()

    def is_task(self) -> bool:
        """Whether this instance belongs to a task, and not to the program that started the job."""
        return self._attempt is not None

    @property
    def stderr(self) -> BinaryIO:
        return sys.stderr.buffer

    # Override these where a class attribute is not enough, say because an option decides.

    def input_protocol(self) -> LineProtocol:
        return self.INPUT_PROTOCOL()

    def internal_protocol(self) -> LineProtocol:
        return self.INTERNAL_PROTOCOL()

    def output_protocol(self) -> LineProtocol:
        return self.OUTPUT_PROTOCOL()

    def files(self) -> list[str]:
        return self._beside_script(self.FILES)

    def dirs(self) -> list[str]:
        return self._beside_script(self.DIRS)

    def jobconf(self) -> dict[str, object]:
        return dict(self.JOBCONF)

    def sort_values(self) -> bool | None:
        return self.SORT_VALUES

    def _beside_script(self, paths: Sequence[str]) -> list[str]:
        if isinstance(paths, str):
            raise TypeError(f"FILES and DIRS are lists: write [{paths!r}]")
        folder = self._script.parent if self._script else Path()
        return [str(folder / os.path.expandvars(os.path.expanduser(path))) for path in paths]


def _counter_name(name: object) -> str:
    # Hadoop's counter lines are separated by commas, so mrjob's names never hold one.
    return str(name).replace(",", ";").encode(errors="backslashreplace").decode()
