"""Pickling the user's functions for tasks, which can import only what is installed."""

import io
import linecache
import marshal
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from dfswire.errors import JobError
from mrclient.installed import INSTALLED_EVERYWHERE


def pickled(thing: object) -> bytes:
    """To carry the user's own modules along, call it inside `own_modules_by_value`."""
    stream = io.BytesIO()
    try:
        _Pickler(stream).dump(thing)
    except (pickle.PicklingError, TypeError) as error:
        raise JobError(
            f"the job cannot be sent to its tasks: {error}. A function takes along the variables "
            "that it uses, so open files, locks and connections inside it."
        ) from error
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Code keeps its file's name and text, or a task's traceback would show bare line numbers."""

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, CodeType):
            return _restore_code, (marshal.dumps(thing), linecache.getlines(thing.co_filename))
        return super().reducer_override(thing)


def _restore_code(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


@contextmanager
def own_modules_by_value() -> Iterator[None]:
    """cloudpickle copies what a script defines, but only names what it imports from beside it."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _own_modules() if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _own_modules() -> Iterator[ModuleType]:
    """The top-level modules that were found outside Python's own folders."""
    for name, module in list(sys.modules.items()):
        is_known = name == "__main__" or name in INSTALLED_EVERYWHERE
        if "." in name or is_known or type(module) is not ModuleType:
            continue
        spec = module.__spec__
        if spec and module.__name__ == name:
            places = [spec.origin] if spec.has_location else spec.submodule_search_locations
            if any(place and _is_own(place) for place in places or ()):
                yield module


@cache
def _is_own(place: str) -> bool:
    path = Path(place)
    is_python = path.suffix == ".py" or path.is_dir()
    return is_python and not any(map(path.is_relative_to, _pythons_folders()))


@cache
def _pythons_folders() -> list[str]:
    return [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
