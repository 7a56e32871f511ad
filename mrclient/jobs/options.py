"""A job's command line: the options that every job has, and how a job declares its own."""

import copy
import os
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from dfswire.limits import MAX_MAPS, MAX_REDUCERS
from dfswire.messages.tasks import Task
from mrclient.engine.attempt import TaskAttempt
from mrclient.jobs.mrjob_shim.other_options import OTHER_OPTIONS
from mrclient.jobs.side_files import path_and_name

_RUNNERS = ("inline", "local", "dfs", "hadoop", "spark")
_IDLE_OPTIONS = (
    *("--hadoop-bin", "--hadoop-streaming-jar", "--hadoop-tmp-dir", "--hadoop-log-dirs"),
    *("--python-bin", "--task-python-bin", "--local-tmp-dir", "--num-cores", "--label", "--owner"),
)
_IDLE_SWITCHES = (
    *("--bootstrap-mrjob", "--check-input-paths", "--read-logs"),
    *("--no-bootstrap-mrjob", "--no-check-input-paths", "--no-read-logs"),
)
"""These say where mrjob finds its tools and how it tidies up, and cannot change an answer."""
_REFUSED_OPTIONS = ("--mapper", "--reducer", "--bootstrap")
"""Declared, or argparse would take them for short forms of ours. The rest need no declaring."""
_MEANT = {"--mapper": "--maps", "--reducer": "--reducers"}


class JobArguments:
    """The part of `MRJob` that declares and parses its command line.

    Each task parses the client's command line again, so every option reaches it.
    """

    options: Namespace
    _attempt: TaskAttempt | None

    def _set_up_arguments(self, args: Sequence[str], prog: str | None) -> None:
        flags = task_flags(self._attempt.task) if self._attempt else []
        self._command_line = [arg for arg in args if arg not in flags]
        self._file_args: list[str] = []
        self._own_options: set[str] = set()
        self.arg_parser = _JobParser(prog)
        self.arg_parser.set_defaults(step_num=self._attempt.task.step if self._attempt else 0)
        self.configure_args()
        self.load_args(self._command_line)

    def configure_args(self) -> None:
        """Override this to declare options with `add_passthru_arg` and `add_file_arg`."""

    def load_args(self, args: Sequence[str]) -> None:
        """Parse the command line into `options`. Extend this to check them."""
        self.options, unknown = self.arg_parser.parse_known_intermixed_args(args, _Options())
        for flag in (word.partition("=")[0] for word in unknown):
            if flag in OTHER_OPTIONS:
                self.arg_parser.error(f"minidfs does not support {flag}")
        if unknown:
            self.arg_parser.error(f"unrecognized arguments: {' '.join(unknown)}")

    def add_passthru_arg(self, *flags: str, **settings: Any) -> None:
        """Declare an option, as for `argparse`. Tasks find its value in `options` too."""
        action = self.arg_parser.add_argument(*flags, **settings)
        if action.dest in _STANDARD_OPTIONS and action.dest not in self._own_options:
            self._own_options.add(action.dest)
            self.arg_parser.set_defaults(**{action.dest: action.default})

    def pass_arg_through(self, flag: str) -> None:
        """There is nothing to do, as tasks see every option."""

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

        self.add_passthru_arg(*flags, type=note_file, **settings)

    def _standard_options(self) -> Namespace:
        """`options`, but with the usual value for each that the job declared for its own use."""
        usual = {name: _STANDARD_OPTIONS[name] for name in self._own_options}
        return Namespace(**_STANDARD_OPTIONS | vars(self.options) | usual)


class _Options(Namespace):
    """A job's `options`. Under mrjob they would have one for each of its own hundred flags."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"the job has no option {name!r}. Declare it in configure_args(), with "
            "add_passthru_arg(); minidfs does not support the rest of mrjob's own"
        )


def task_flags(task: Task) -> list[str]:
    """What mrjob puts on the command line of a task's script."""
    return [f"--step-num={task.step}", "--mapper" if task.kind == "map" else "--reducer"]


class WrongUsage(ValueError):
    """A fault in a job's command line, with the parser that can print the usage."""

    def __init__(self, message: str, parser: ArgumentParser) -> None:
        super().__init__(message)
        self.parser = parser


class _JobParser(ArgumentParser):
    """A parser of the standard options. It raises where argparse exits, so a driver lives on."""

    def __init__(self, prog: str | None = None) -> None:
        # A script written for mrjob may declare a `--reducers` of its own, which must win.
        usage = "%(prog)s [options] [INPUT ...]"
        super().__init__(prog, usage, conflict_handler="resolve", add_help=False)
        # Each small input file gets a job instance, and copying is quicker than declaring anew.
        # `parents=` would share the actions, which a job's own options and defaults change.
        for shared in _DECLARED._actions:
            action = copy.copy(shared)
            action.option_strings = list(shared.option_strings)
            if isinstance(shared.default, list):
                action.default = list(shared.default)
            self._add_action(action)

    def error(self, message: str) -> NoReturn:
        raise WrongUsage(message, self)


def add_standard_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("args", nargs="*", metavar="INPUT", help="files, folders or globs; - is stdin")
    add("-o", "--output-dir", metavar="DIR", help="a new folder for the results (default: stdout)")
    add("--maps", type=map_count, metavar="N", help="map tasks (default: by the input's size)")
    add("--reducers", type=reducer_count, metavar="N", help="reduce tasks (default: 1)")
    add(
        "-r",
        "--runner",
        type=_runner,
        help="inline (this process), local (a process a task), dfs (the cluster) or spark",
    )
    add("--master", metavar="URL", help="with -r spark, where Spark runs (default: local[*])")
    add("--report", metavar="FILE", help="write the job's counters and attempts here, as JSON")
    add("--total-order", action="store_true", help="make the parts sorted from first to last")
    add("--trace", action="store_true", help="show a small input at each stage of the job")
    add("--check", action="store_true", help="see whether the answer depends on how the job is run")
    add(
        "-D",
        "--jobconf",
        type=name_and_value,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a job setting, which tasks find in their environment",
    )
    add(
        "--files",
        dest="upload_files",
        type=lambda paths: paths.split(","),
        action="extend",
        default=[],
        metavar="FILE,...",
        help="files to put in each task's working folder",
    )


def _add_mrjob_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    paths: dict[str, Any] = {
        "type": lambda text: text.split(","),
        "action": "extend",
        "default": [],
    }
    add("--dirs", dest="upload_files", metavar="DIR,...", help="folders to put there", **paths)
    add(
        "--archives",
        dest="upload_archives",
        metavar="FILE,...",
        help="zip or tar files to unpack there",
        **paths,
    )
    add("--py-files", metavar="FILE,...", help="zip files or eggs that tasks import from", **paths)
    add(
        "--skip-header",
        dest="skips_each_header",  # Many scripts have a `skip_header` of their own.
        action="store_true",
        help="leave out the first line of each input file",
    )
    add(
        "--cmdenv",
        type=name_and_value,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an environment variable for the tasks",
    )
    add("--cat-output", action="store_true", default=None, help="show the results even with -o")
    for flag in "--no-cat-output", "--no-output":
        add(flag, dest="cat_output", action="store_false", default=None, help=SUPPRESS)
    add("-q", "--quiet", action="store_true", help="write nothing to stderr but a failure")
    add("-v", "--verbose", action="store_true", help="show the script's own debug logging")
    add(
        "-c",
        "--conf-path",
        dest="conf_paths",
        action="append",
        metavar="FILE",
        help="read this, and not ~/.mrjob.conf",
    )
    add("--no-conf", dest="conf_paths", action="store_const", const=[], help="read no mrjob.conf")
    for flag in (*_IDLE_OPTIONS, *_IDLE_SWITCHES):
        nargs = 0 if flag in _IDLE_SWITCHES else None
        add(flag, dest="idle_flags", action=_NoteIdle, nargs=nargs, default=(), help=SUPPRESS)
    for flag in _REFUSED_OPTIONS:
        add(flag, dest=SUPPRESS, action=_Refuse, nargs="?", help=SUPPRESS)


class _NoteIdle(Action):
    """The action for an option of mrjob's that has no effect here: it is only noted."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, *_: Any, **__: Any) -> None:
        namespace.idle_flags += (self.option_strings[0],)


class _Refuse(Action):
    """The action for an option of mrjob's that could change the answer: it is refused."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        flag = self.option_strings[0]
        hint = f"; for the number of tasks, use {_MEANT[flag]}" if flag in _MEANT else ""
        parser.error(f"minidfs does not support {flag}{hint}")


def map_count(text: str) -> int:
    return _whole_number(text, 1, MAX_MAPS)


def reducer_count(text: str) -> int:
    return _whole_number(text, 0, MAX_REDUCERS)


def _whole_number(text: str, least: int, most: int) -> int:
    if not (text.strip().isdecimal() and least <= int(text) <= most):
        raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)


def _runner(text: str) -> str:
    if text not in _RUNNERS:
        raise ArgumentTypeError(
            f"minidfs does not support the runner {text}; use inline, local, dfs or spark"
        )
    return text


def name_and_value(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


_DECLARED = ArgumentParser()
add_standard_options(_DECLARED)
_add_mrjob_options(_DECLARED)

_STANDARD_OPTIONS: dict[str, Any] = vars(_JobParser().parse_args([]))
"""Their names in `options`, and their defaults."""
