"""The entry point. `root.py` has the table of commands."""

from dfscli.loading import load


def main() -> None:
    load("dfscli.root:run")()
