"""The command-line options that every job has."""

from argparse import ArgumentParser, ArgumentTypeError

MAX_MAPS = 100_000
MAX_REDUCERS = 10_000


def add_standard_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("args", nargs="*", metavar="INPUT", help="files, folders or globs; - is stdin")
    add("-o", "--output-dir", metavar="DIR", help="a new folder for the results (default: stdout)")
    add("--maps", type=map_count, metavar="N", help="map tasks (default: one for each chunk)")
    add("--reducers", type=reducer_count, metavar="N", help="reduce tasks (default: 1)")
    add("-r", "--runner", choices=["inline", "dfs"], help="run in this process or on the cluster")
    add("--report", metavar="FILE", help="write the job's counters and attempts here, as JSON")
    add("--total-order", action="store_true", help="make the parts sorted from first to last")
    add("--trace", action="store_true", help="show a small input at each stage of the job")
    add("--check", action="store_true", help="see whether the answer depends on how the job is run")
    add(
        "-D",
        "--jobconf",
        type=_setting,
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


def map_count(text: str) -> int:
    return _whole_number(text, 1, MAX_MAPS)


def reducer_count(text: str) -> int:
    return _whole_number(text, 0, MAX_REDUCERS)


def _whole_number(text: str, least: int, most: int) -> int:
    if not (text.strip().isdecimal() and least <= int(text) <= most):
        raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
