"""The commands that make, move and remove files and folders, and set their owners and modes.

Owners and modes are shown in listings, and never enforced.
"""

import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from dfscli.hadoop.conventions import GROUP, Call, UsageError, changing, filesystem_url
from dfscli.output import say, show
from dfswire import paths
from dfswire.errors import BadRequest, DfsError, IsAFolder, NotAFolder, NotFound
from dfswire.limits import MAX_REPLICATION
from dfswire.messages.files import FileStatus
from mrclient.files.filesystem import targets_for

_OCTAL = re.compile(r"0?[01]?[0-7]{3}")
_CLAUSE = re.compile(r"([ugoa]*)([-+=])([rwxXt]*)")
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_WHAT = {"r": 0o444, "w": 0o222, "x": 0o111}
_STICKY = 0o1000


def mkdir(call: Call) -> None:
    for typed in call.operands:
        with call.attempt(), changing("create directory", path := call.resolve(typed)):
            try:
                call.fs.mkdir(path, parents="-p" in call.flags)
            except NotFound as error:
                parent = filesystem_url(call.fs) + posixpath.dirname(path)
                raise NotFound(str(error.strerror), parent) from None
            except NotAFolder:
                file = next(above for above in PurePosixPath(path).parents if call.fs.exists(above))
                below = PurePosixPath(path).relative_to(file).parts[0]
                raise NotAFolder(f"Parent path is not a directory: {file} {below}") from None


def touch(call: Call) -> None:
    for typed in call.operands:
        with call.attempt(), changing("create file", path := call.resolve(typed)):
            if call.name == "touchz" and (existing := call.fs.find(path)):
                if existing.is_folder:
                    raise IsAFolder("this is a folder", path)
                if existing.size:
                    raise BadRequest("Not a zero-length file", path)
            call.check_destination(typed)
            call.fs.touch(path)


def mv(call: Call) -> None:
    *patterns, destination = call.operands
    sources = call.all_matches(patterns)
    if sources:
        call.check_destination(destination, len(sources))
    for source in sources:
        with call.attempt(), changing("rename", source.path):
            [target] = targets_for(call.fs, [source.name], destination)
            if paths.is_within(target, source.path):
                why = "are identical" if target == source.path else "is a subdirectory of itself"
                raise DfsError(f"`{source.path}' to `{target}': {why}")
            call.fs.rename(source.path, target)


def rm(call: Call) -> None:
    recursive = bool(call.flags & {"-r", "-R"})

    def remove(status: FileStatus, typed: str) -> None:
        if status.is_folder and not recursive:
            raise IsAFolder("this is a folder", status.path)
        with changing("delete", status.path):
            # Safe: it waits in the trash, unless the user asked in so many words that it not.
            call.fs.remove(status.path, recursive=recursive, skip_trash="-skipTrash" in call.flags)
        show(f"Deleted {call.shown(status.path, typed)}")

    call.for_each_match(call.operands, remove, missing_ok="-f" in call.flags)


def rmdir(call: Call) -> None:
    def remove(status: FileStatus, typed: str) -> None:
        if not status.is_folder:
            raise NotAFolder("this is a file", status.path)
        if "--ignore-fail-on-non-empty" in call.flags and call.fs.listdir(status.path):
            return
        with changing("delete", status.path):
            call.fs.remove(status.path)  # Safe: the NameNode refuses a folder that holds anything.

    call.for_each_match(call.operands, remove)


def expunge(call: Call) -> None:
    with changing("delete", "the trash"):
        call.fs.empty_trash()  # Safe: all of it was removed before, and this asks for the space.


def setrep(call: Call) -> None:
    number, *patterns = call.operands
    if not number.isdecimal():
        raise UsageError("Illegal replication, a positive integer expected")
    if not 1 <= (replication := int(number)) <= MAX_REPLICATION:
        raise UsageError(
            f"replication must be {f'<= {MAX_REPLICATION}' if replication else '>= 1'}"
        )
    changed: dict[str, str] = {}

    def set_below(top: FileStatus, typed: str) -> None:
        for file in call.fs.files_at(top):
            with changing("set replication for", file.path):
                call.fs.set_replication(file.path, replication)
            changed[file.path] = call.shown(file.path, typed)
            show(f"Replication {replication} set: {changed[file.path]}")

    call.for_each_match(patterns, set_below)
    if "-w" in call.flags:
        from mrclient.files.admin import await_replication

        for path, shown in changed.items():
            await_replication(call.fs, [path], replication)
            show(f"Waiting for {shown} ... done")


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
