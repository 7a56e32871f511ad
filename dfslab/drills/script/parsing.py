"""From a drill's text to a `Drill`. Each mistake is named by its file and step."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dfslab.drills.script.checking import Checker, settings_of, suggestion
from dfslab.drills.script.model import OPTIONS_OF_KIND, VERBS, Drill, Step
from dfswire.errors import BadRequest
from dfswire.text import parse_size


def load_drill(file: Path) -> Drill:
    with _blaming(str(file)):
        text = file.read_text(encoding="utf-8")
    return parse_drill(text, str(file))


def parse_drill(text: str, source: str) -> Drill:
    with _blaming(source):
        table = tomllib.loads(text)
        entries = table.pop("step", [])
        if "steps" in table or not isinstance(entries, list):
            raise ValueError("each step begins with the line [[step]]")
        _read_size(table.get("cluster"), "chunk_size")
        drill = msgspec.convert(table, Drill)
        checker = Checker(settings_of(drill.cluster))
    steps = []
    for number, entry in enumerate(entries, 1):
        with _blaming(f"{source}, step {number}"):
            steps.append(_parse_step(entry))
            checker.check(steps[-1])
    with _blaming(source):
        checker.check_text(drill.lesson)
        if not any(VERBS[step.verb].kind == "expectation" for step in steps):
            raise ValueError("it expects nothing, so it could never fail; add an `expect.` step")
    return replace(drill, steps=tuple(steps))


def _parse_step(entry: object) -> Step:
    fields = msgspec.convert(entry, dict[str, Any])
    if "expect" in fields:
        if not isinstance(expected := fields.pop("expect"), dict):
            raise ValueError('write an expectation like expect.intact = "/data"')
        fields |= {f"expect.{name}": subject for name, subject in expected.items()}
    verbs = [key for key in fields if key in VERBS and key != "say"]
    if len(verbs) > 1:
        raise ValueError(f"it has both {verbs[0]} and {verbs[1]}; give each a [[step]] of its own")
    if not verbs and list(fields) != ["say"]:
        hints = (hint for key in fields if key != "say" and (hint := suggestion(key, VERBS)))
        raise ValueError(f"it does nothing that a drill knows{next(hints, '')}")
    name, subject = (verbs[0], fields.pop(verbs[0])) if verbs else ("say", "")
    if not isinstance(subject, str):
        raise ValueError(f"{name} wants text in quotes")
    verb = VERBS[name]
    allowed = (*verb.required, *verb.options, *OPTIONS_OF_KIND[verb.kind])
    if strangers := [key for key in fields if key not in allowed]:
        raise ValueError(f"{name} takes {', '.join(allowed)}, but not {strangers[0]}")
    if lacking := [key for key in verb.required if not fields.get(key)]:
        raise ValueError(f"{name} needs {lacking[0]}")
    _read_size(fields, "size")
    return msgspec.convert({**fields, "verb": name, "subject": subject}, Step)


def _read_size(table: object, key: str) -> None:
    if isinstance(table, dict) and isinstance(table.get(key), str):
        table[key] = parse_size(table[key])


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        # msgspec ends its messages with a path like "- at `$.cluster.racks`".
        message = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))
        raise BadRequest(message, place) from None
