"""From a command line to one call of a file command."""

from dfscli.hadoop.fs.call import Call
from dfscli.hadoop.fs.commands import COMMANDS, OLD_SPELLINGS, UNSUPPORTED, Command
from dfscli.hadoop.options import UsageError, split_flags, split_settings
from dfscli.loading import load
from dfscli.printing import say, show
from dfswire.limits import check_chunk_size, check_replication
from dfswire.text import parse_size

USAGE = "Usage: hadoop fs [generic options]"


def run(arguments: list[str]) -> int:
    settings, arguments = split_settings(arguments)
    if not arguments:
        raise UsageError(*_overview())
    word, *arguments = arguments
    if spelling := OLD_SPELLINGS.get(word[1:]):
        say(f"{word[1:]}: DEPRECATED: Please use '{' '.join(spelling)}' instead.")
        word, *arguments = *spelling, *arguments
    name = _known_name("-help" if word == "--help" else word)
    command = COMMANDS[name]
    try:
        call = Call(name, *_flags_and_operands(command, arguments))
        _apply_settings(call, settings)
        with call.attempt():
            load(f"dfscli.hadoop.fs.{command.function}")(call)
    except UsageError as error:
        raise UsageError(f"{word}: {error.args[0]}", f"{USAGE} {_synopsis(name)}") from None
    return int(call.failed)


def show_help(call: Call) -> None:
    for name in _asked_about(call) or COMMANDS:
        show(f"{_synopsis(name)} :")
        show(f"  {COMMANDS[name].summary}")


def show_usage(call: Call) -> None:
    for line in [f"{USAGE} {_synopsis(name)}" for name in _asked_about(call)] or _overview():
        show(line)


def _asked_about(call: Call) -> list[str]:
    return [_known_name(f"-{name}") for name in call.operands]


def _known_name(word: str) -> str:
    name = word.removeprefix("-")
    if name in UNSUPPORTED:
        raise UsageError(f"{word}: minidfs does not support this: {UNSUPPORTED[name]}")
    if name not in COMMANDS:
        raise UsageError(f"{word}: Unknown command", *_overview())
    if name == word:
        raise UsageError(f"{word}: Unknown command", f"Did you mean -{word}?")
    return name


def _flags_and_operands(command: Command, arguments: list[str]) -> tuple[set[str], list[str]]:
    flags, operands = split_flags(arguments, command.flags)
    least, most = command.least_operands, command.most_operands
    if len(operands) < least:
        raise UsageError(f"Not enough arguments: expected {least} but got {len(operands)}")
    if most is not None and len(operands) > most:
        raise UsageError(f"Too many arguments: expected {most} but got {len(operands)}")
    return flags, operands


def _apply_settings(call: Call, settings: dict[str, str]) -> None:
    for name, value in settings.items():
        try:
            if name in ("dfs.blocksize", "dfs.block.size"):
                call.chunk_size = parse_size(value)
                check_chunk_size(call.chunk_size)
            elif name == "dfs.replication":
                call.replication = int(value)
                check_replication(call.replication)
            else:
                say(f"{call.name}: the setting {name} has no effect in minidfs")
        except ValueError as error:
            raise UsageError(f"{name}: {error}") from None


def _synopsis(name: str) -> str:
    return f"-{name} {COMMANDS[name].synopsis}"


def _overview() -> list[str]:
    generic = "Generic options: -D dfs.blocksize=SIZE and -D dfs.replication=N"
    return [USAGE, *(f"        [{_synopsis(name)}]" for name in COMMANDS), generic]
