"""Recording owners and modes. They are shown in listings, and never enforced."""

import re
from collections.abc import Callable

from dfscli.hadoop.fs.call import Call, changing
from dfscli.hadoop.options import UsageError
from dfscli.hadoop.wording import GROUP
from dfscli.printing import say
from dfswire.messages.files import FileStatus

_OCTAL = re.compile(r"0?[01]?[0-7]{3}")
_CLAUSE = re.compile(r"([ugoa]*)([-+=])([rwxXt]*)")
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_WHAT = {"r": 0o444, "w": 0o222, "x": 0o111}
_STICKY = 0o1000


def chmod(call: Call) -> None:
    text = call.operands[0]
    if not (_OCTAL.fullmatch(text) or all(map(_CLAUSE.fullmatch, text.split(",")))):
        raise UsageError(f"chmod : mode '{text}' does not match the expected pattern.")
    _for_each(call, lambda entry: call.fs.set_attributes(entry.path, mode=_new_mode(text, entry)))


def chown(call: Call) -> None:
    owner, _, group = call.operands[0].partition(":")
    if not owner:
        raise UsageError("an owner is needed, since minidfs has no groups")
    if group not in ("", GROUP):
        say("chown: minidfs has no groups, so only the owner is recorded")
    _for_each(call, lambda entry: call.fs.set_attributes(entry.path, owner=owner))


def _for_each(call: Call, change: Callable[[FileStatus], None]) -> None:
    def change_from(top: FileStatus, typed: str) -> None:
        with changing("set attributes of", top.path):
            change(top)
            for entry in call.fs.walk(top.path) if top.is_folder and "-R" in call.flags else ():
                change(entry)

    call.for_each_match(call.operands[1:], change_from)


def _new_mode(text: str, entry: FileStatus) -> int:
    if _OCTAL.fullmatch(text):
        return int(text, 8)
    mode = entry.mode
    for who, operator, what in _CLAUSE.findall(text):
        what = what.replace("X", "x" if entry.is_folder or mode & _WHAT["x"] else "")
        scope = _bits(who or "a", _WHO)
        bits = (scope & _bits(what, _WHAT)) | (_STICKY if "t" in what else 0)
        mode = {"+": mode | bits, "-": mode & ~bits, "=": mode & ~scope | bits}[operator]
    return mode


def _bits(letters: str, meanings: dict[str, int]) -> int:
    bits = 0
    for letter in letters:
        bits |= meanings.get(letter, 0)
    return bits
