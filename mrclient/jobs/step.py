"""One round of map, combine and reduce in a job."""

import dis
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from dfswire.errors import JobError

Pair = tuple[Any, Any]
Hook = Callable[..., Iterable[Pair] | None]

HOOK_NAMES = tuple(
    f"{stage}{moment}"
    for stage in ("mapper", "combiner", "reducer")
    for moment in ("_init", "", "_final")
)
UNSUPPORTED_HOOK_NAMES = (
    *("mapper_cmd", "combiner_cmd", "reducer_cmd"),
    *("mapper_pre_filter", "combiner_pre_filter", "reducer_pre_filter"),
    *("mapper_raw", "spark"),
)


@dataclass(frozen=True)
class Hooks:
    """A mapper, combiner or reducer, with the hooks that run before and after it."""

    init: Hook
    function: Hook
    final: Hook

    @property
    def can_give_pairs(self) -> bool:
        """False if none of the three has a `yield`, or a `return` with a value."""
        return any(map(_can_give_pairs, (self.init, self.function, self.final)))


def _can_give_pairs(hook: Hook) -> bool:
    inner = inspect.unwrap(hook)
    if any(map(inspect.isgeneratorfunction, (hook, inner))) or not hasattr(inner, "__code__"):
        return True
    for before, each in pairwise(dis.Bytecode(inner.__code__)):
        is_none = before.opname == "LOAD_CONST" and before.argval is None
        if each.opname == "RETURN_VALUE" and (each.is_jump_target or not is_none):
            return True
        if each.opname == "RETURN_CONST" and each.argval is not None:
            return True
    return False


class MRStep:
    """A step, given as any of `mapper`, `combiner` and `reducer` and their `_init` and `_final`.

    A missing mapper passes pairs on unchanged. Without a reducer there is no shuffle. `jobconf`
    holds settings for this step alone, which override the job's.
    """

    def __init__(self, *, jobconf: Mapping[str, object] | None = None, **hooks: Hook | None):
        for name, hook in hooks.items():
            if name in UNSUPPORTED_HOOK_NAMES and hook is not None:
                raise JobError(f"minidfs does not support {name}")
            if name not in HOOK_NAMES + UNSUPPORTED_HOOK_NAMES:
                raise TypeError(f"MRStep() got an unexpected keyword argument {name!r}")
            if hook is not None and not callable(hook):
                raise TypeError(f"{name} must be a function; pass it without calling it")
        if not hooks:
            raise ValueError("a step needs a mapper, a combiner or a reducer")
        self.jobconf = dict(jobconf or {})
        self._hooks = {name: hook for name, hook in hooks.items() if hook is not None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MRStep) and vars(self) == vars(other)

    def has(self, stage: str) -> bool:
        return any(name.startswith(stage) for name in self._hooks)

    def stage(self, name: str) -> Hooks:
        return Hooks(
            init=self._hooks.get(f"{name}_init", _nothing),
            function=self._hooks.get(name, _same_pair if name == "mapper" else _same_values),
            final=self._hooks.get(f"{name}_final", _nothing),
        )


def _nothing() -> None:
    pass


def _same_pair(key: Any, value: Any) -> Iterator[Pair]:
    yield key, value


def _same_values(key: Any, values: Iterable[Any]) -> Iterator[Pair]:
    for value in values:
        yield key, value
