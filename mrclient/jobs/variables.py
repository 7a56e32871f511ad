"""The variables that a job's code uses and that outlive a call: those of modules, of classes and
of closures. Every task has copies of its own, so a change to one reaches no other task.
"""

import dis
import inspect
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

from xxhash import xxh3_64_digest

from mrclient.engine.pickler import is_own_module

_NAMING_ATTRIBUTES = ("ATTR", "METHOD", "IMPORT_FROM")
"""How the names of such instructions end."""
_Use = tuple[str, object, set[str]]
"""A name, its value, and the attributes that the code which uses it asks of anything."""


def variables_of(job_class: type) -> dict[str, object]:
    """Each under the name that the code knows it by, such as `total` or `Job.seen`."""
    found: dict[str, object] = {}
    visited: set[int] = set()
    unvisited: list[_Use] = [(job_class.__name__, job_class, set())]
    while unvisited:
        name, value, attributes_used = unvisited.pop()
        value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        if isinstance(value, ModuleType):
            if is_own_module(value.__name__) and name.count(".") < 3:  # Modules may form a ring.
                used = attributes_used & vars(value).keys()
                unvisited += [(f"{name}.{n}", vars(value)[n], attributes_used) for n in used]
            continue
        found[name] = value
        if not isinstance(value, type | FunctionType) or id(value) in visited:
            continue
        if is_own_module(value.__module__):
            visited.add(id(value))
            if isinstance(value, type):
                unvisited += _in_class(value)
            else:
                prefix = "" if value.__module__ == job_class.__module__ else f"{value.__module__}."
                unvisited += _in_function(value, prefix)
    return found


def fingerprints(variables: Mapping[str, object]) -> dict[str, object]:
    """Something for each variable that differs once its value does."""
    return {name: _fingerprint(value) for name, value in variables.items()}


def changed_since(before: Mapping[str, object], variables: Mapping[str, object]) -> set[str]:
    return {name for name, now in fingerprints(variables).items() if before.get(name) != now}


def _fingerprint(value: object) -> object:
    if isinstance(value, type | FunctionType):
        return id(value)
    try:
        return xxh3_64_digest(pickle.dumps(value))
    except Exception:  # Pickling runs the object's own code, which may raise anything.
        return repr(value), repr(getattr(value, "__dict__", None))


def _in_class(cls: type) -> Iterator[_Use]:
    yield from ((base.__name__, base, set()) for base in cls.__bases__)
    for name, value in vars(cls).items():
        if isinstance(value, property):
            yield name, value.fget, set()
        elif isinstance(value, FunctionType) or not name.startswith("__"):
            yield f"{cls.__name__}.{name}", value, set()


def _in_function(function: FunctionType, prefix: str) -> Iterator[_Use]:
    instructions = [each for code in _code_in(function.__code__) for each in dis.Bytecode(code)]
    attributes = {each.argval for each in instructions if each.opname.endswith(_NAMING_ATTRIBUTES)}
    names = {each.argval for each in instructions if each.opname.endswith("_GLOBAL")}
    for name in names & function.__globals__.keys():
        yield prefix + name, function.__globals__[name], attributes
    for name in {each.argval for each in instructions if each.opname == "IMPORT_NAME"}:
        if name in sys.modules:
            yield name, sys.modules[name], attributes
    for name, value in vars(function).items():
        yield f"{prefix}{function.__name__}.{name}", value, attributes
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents, attributes
        except ValueError:
            continue  # It has not been given a value yet.
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"{function.__name__}({name}=...)", parameter.default, attributes


def _code_in(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)
