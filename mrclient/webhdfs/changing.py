"""Operations that change the namespace. Where HDFS answers `false` for a refusal, so do these."""

import posixpath

from dfswire import paths
from dfswire.errors import AlreadyExists, BadRequest, IsAFolder, NotAFolder, NotFound
from mrclient.webhdfs.call import Call, Json, invalid
from mrclient.webhdfs.looking import GROUP

FOLDER_MODE = 0o755
UNCHANGED_TIME = "-1"


def mkdirs(call: Call) -> Json:
    mode = call.mode()
    needs_mode = mode not in (None, FOLDER_MODE) and not call.fs.exists(call.path)
    call.fs.mkdir(call.path, parents=True)
    if needs_mode:
        call.fs.set_attributes(call.path, mode=mode)
    return {"boolean": True}


def rename(call: Call) -> Json | None:
    target = call.parameters.get("destination", "")
    if not target.startswith("/"):
        raise invalid("destination", "it must be an absolute path")
    target = call.fs.resolve(target)
    if options := call.parameters.get("renameoptions"):
        # Hadoop's newer rename, which takes the target literally and says why it fails.
        call.fs.rename(call.path, target, overwrite="OVERWRITE" in options.upper().split(","))
        return None
    if (existing := call.fs.find(target)) and existing.is_folder:
        target = posixpath.join(target, posixpath.basename(call.path))
    if target == call.path:
        return {"boolean": call.fs.exists(target)}
    try:
        call.fs.rename(call.path, target)
    except (AlreadyExists, NotAFolder, NotFound):
        return {"boolean": False}
    except BadRequest:
        if not paths.is_within(target, call.path):
            raise
        return {"boolean": False}
    return {"boolean": True}


def delete(call: Call) -> Json:
    recursive, skip_trash = call.flag("recursive"), call.flag("skiptrash")
    if call.path == "/":
        return {"boolean": False}
    try:
        # Safe: it waits in the trash, unless the caller asked in so many words that it not.
        call.fs.remove(call.path, recursive=recursive, skip_trash=skip_trash)
    except (NotAFolder, NotFound):
        return {"boolean": False}
    return {"boolean": True}


def set_replication(call: Call) -> Json:
    copies = call.number("replication")
    default = call.fs.caller.home.settings.replication
    try:
        call.fs.set_replication(call.path, default if copies is None else copies)
    except (IsAFolder, NotAFolder, NotFound):
        return {"boolean": False}
    return {"boolean": True}


def set_permission(call: Call) -> None:
    mode = call.mode()
    call.fs.set_attributes(call.path, mode=FOLDER_MODE if mode is None else mode)


def set_owner(call: Call) -> None:
    """A group that comes with an owner is passed over, so that copies can keep their owners."""
    owner = call.parameters.get("owner")
    if owner is None and call.parameters.get("group") != GROUP:
        raise invalid("owner", "one is needed, since minidfs has no groups")
    call.fs.set_attributes(call.path, owner=owner)


def set_times(call: Call) -> None:
    """Times of access are not kept."""
    is_unchanged = call.parameters.get("modificationtime") == UNCHANGED_TIME
    time_ms = None if is_unchanged else call.number("modificationtime")
    call.fs.set_attributes(call.path, modified=None if time_ms is None else time_ms / 1000)
