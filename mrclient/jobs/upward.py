"""The only calls that go up the layers of `mrclient`. Each is imported when it is made.

Under `python job.py` the user's script is the main program, and all that it imports is `MRJob`. No
caller above it can pass in the code that launches a job, nor what `--check` and `-r spark` need,
and those are themselves built on `MRJob`. So they are named here. Tasks, which import `MRJob` too,
then load none of them.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def _by_name(name: str) -> Callable[..., Any]:
    return lambda *arguments: resolve_name(name)(*arguments)


run_job = _by_name("mrclient.jobs.launch:run_job")
make_runner = _by_name("mrclient.jobs.launch:make_runner")
rehearse = _by_name("mrclient.jobcheck:rehearse")
run_on_spark = _by_name("mrclient.spark.runner:run_on_spark")
