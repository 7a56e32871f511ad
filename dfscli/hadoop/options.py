"""Options as Hadoop reads them: whole words after a single dash, before the operands."""

from collections.abc import Collection


class UsageError(Exception):
    """Its arguments are the lines to print. Hadoop exits with 255 for these."""


def split_flags(arguments: list[str], known: Collection[str]) -> tuple[set[str], list[str]]:
    """The leading flags, and the operands. A lone `-` is an operand, and `--` ends the flags."""
    flags, rest = set(), list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (flag := rest.pop(0)) == "--":
            break
        if flag not in known:
            raise UsageError(f"Illegal option {flag}")
        flags.add(flag)
    return flags, rest


def split_settings(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """The leading `-D name=value` and `-Dname=value`, and the rest."""
    settings, rest = {}, list(arguments)
    while rest and rest[0].startswith("-D"):
        setting = rest.pop(0).removeprefix("-D") or (rest.pop(0) if rest else "")
        name, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"-D takes name=value, not `{setting}'")
        settings[name] = value
    return settings, rest
