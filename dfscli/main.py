"""The entry point. `root.py` has the table of commands."""

import gc
from importlib import import_module
from typing import Any


def main() -> None:
    load("dfscli.root:run")()


def load(name: str) -> Any:
    """Import what `module:name` stands for. Imports are most of what a quick command costs.

    Imports make many objects that all last to the end. So the cyclic collector rests meanwhile,
    and is told to pass them over from then on, also when Python exits.
    """
    module, _, attribute = name.partition(":")
    gc.disable()
    try:
        return getattr(import_module(module), attribute)
    finally:
        gc.freeze()
        gc.enable()
