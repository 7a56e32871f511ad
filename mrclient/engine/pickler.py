"""Pickling the user's functions for tasks, which can import only what is installed."""

import io
import linecache
import marshal
import os
import pickle
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import PathDistribution
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from dfswire.errors import JobError
from mrclient.engine.program import INSTALLED_EVERYWHERE


def pickled(thing: object, as_new_classes: bool = False) -> bytes:
    """To carry the user's own modules along, call it inside `own_modules_by_value`.

    In a process that already has one of the classes, unpickling overwrites it in place. With
    `as_new_classes` it makes another, and leaves the original alone.
    """
    stream = io.BytesIO()
    try:
        pickler = _Pickler(stream)
        pickler.as_new_classes = as_new_classes
        pickler.dump(thing)
    except (pickle.PicklingError, TypeError) as error:
        raise JobError(
            f"the job cannot be sent to its tasks: {error}. A function takes along the variables "
            "that it uses, so open files, locks and connections inside it."
        ) from error
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that sends code's source text too, or a task's traceback would show no lines."""

    as_new_classes = False

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, CodeType):
            return _restore_code, (marshal.dumps(thing), linecache.getlines(thing.co_filename))
        reduced = super().reducer_override(thing)
        if self.as_new_classes and isinstance(thing, type) and reduced is not NotImplemented:
            make, arguments, *rest = reduced
            # Pickled by value, its last argument but one is the id that cloudpickle tracks.
            if rest:
                return make, (*arguments[:-2], None, arguments[-1]), *rest
        return reduced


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
    """The top-level modules that the user wrote, as opposed to installed."""
    for name, module in list(sys.modules.items()):
        is_plain = type(module) is ModuleType and module.__name__ == name and "." not in name
        if is_plain and module.__spec__ and is_own_module(name):
            yield module


def is_own_module(name: str) -> bool:
    """Whether the module of this name is the user's own code: a script, or what lies beside one."""
    top = name.partition(".")[0]
    if top in INSTALLED_EVERYWHERE:
        return False
    spec = getattr(sys.modules.get(top), "__spec__", None)
    if spec is None or top == "__main__":
        return True
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations
    return any(place and _is_own(place) for place in places or ())


@cache
def _is_own(place: str) -> bool:
    path = Path(place)
    if not (path.suffix == ".py" or path.is_dir()):
        return False
    # Python's folders may be reached through a symbolic link, or be full of them.
    spellings = (path, path.resolve())
    if any(each.is_relative_to(folder) for each in spellings for folder in _pythons_folders()):
        return False
    top = path.parent if path.name == "__init__.py" else path
    return top.name not in _installed_in(top.parent)


@cache
def _pythons_folders() -> set[Path]:
    named = os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()
    return {spelling for folder in map(Path, named) for spelling in (folder, folder.resolve())}


@cache
def _installed_in(folder: Path) -> set[str]:
    """What an installer has put in a folder that is not Python's own, such as one on PYTHONPATH."""
    records = (PathDistribution(info).read_text("RECORD") for info in folder.glob("*.dist-info"))
    lines = (line for record in records for line in (record or "").splitlines())
    return {line.partition(",")[0].partition("/")[0] for line in lines}
