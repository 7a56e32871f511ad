"""Operations that change the namespace. Where HDFS answers `false` for a refusal, so do these."""

import posixpath

from dfswire import paths
from dfswire.errors import AlreadyExists, BadRequest, IsAFolder, NotAFolder, NotFound
from dfswire.limits import check_attributes
from dfswire.messages.files import MakeFolder, Remove, Rename, SetAttributes, SetReplication
from mrclient.webhdfs.call import Call, Json, invalid
from mrclient.webhdfs.operations.status import GROUP

FOLDER_MODE = 0o755
UNCHANGED_TIME = "-1"


async def mkdirs(call: Call) -> Json:
    mode = call.mode()
    needs_mode = mode not in (None, FOLDER_MODE) and not await call.find(call.path)
    await call.ask(MakeFolder(call.path, call.fs.user, parents=True))
    if needs_mode:
        await call.ask(SetAttributes(call.path, mode=mode))
    return {"boolean": True}


async def rename(call: Call) -> Json | None:
    target = call.parameters.get("destination", "")
    if not target.startswith("/"):
        raise invalid("destination", "it must be an absolute path")
    target = call.fs.resolve(target)
    if options := call.parameters.get("renameoptions"):
        # Hadoop's newer rename, which takes the target literally and says why it fails.
        await call.ask(Rename(call.path, target, "OVERWRITE" in options.upper().split(",")))
        return None
    if (existing := await call.find(target)) and existing.is_folder:
        target = posixpath.join(target, posixpath.basename(call.path))
    if target == call.path:
        return {"boolean": await call.find(target) is not None}
    try:
        await call.ask(Rename(call.path, target))
    except (AlreadyExists, NotAFolder, NotFound):
        return {"boolean": False}
    except BadRequest:
        if not paths.is_within(target, call.path):
            raise
        return {"boolean": False}
    return {"boolean": True}


async def delete(call: Call) -> Json:
    recursive, skip_trash = call.flag("recursive"), call.flag("skiptrash")
    if call.path == "/":
        return {"boolean": False}
    try:
        # Safe: it waits in the trash, unless the caller asked in so many words that it not.
        await call.ask(Remove(call.path, recursive, skip_trash))
    except (NotAFolder, NotFound):
        return {"boolean": False}
    return {"boolean": True}


async def set_replication(call: Call) -> Json:
    copies = call.number("replication")
    default = call.fs.caller.home.settings.replication
    try:
        await call.ask(SetReplication(call.path, default if copies is None else copies))
    except (IsAFolder, NotAFolder, NotFound):
        return {"boolean": False}
    return {"boolean": True}


async def set_permission(call: Call) -> None:
    mode = call.mode()
    await call.ask(SetAttributes(call.path, mode=FOLDER_MODE if mode is None else mode))


async def set_owner(call: Call) -> None:
    """A group that comes with an owner is passed over, so that copies can keep their owners."""
    owner = call.parameters.get("owner")
    if owner is None and call.parameters.get("group") != GROUP:
        raise invalid("owner", "one is needed, since minidfs has no groups")
    check_attributes(owner=owner)
    await call.ask(SetAttributes(call.path, owner=owner))


async def set_times(call: Call) -> None:
    """Times of access are not kept."""
    is_unchanged = call.parameters.get("modificationtime") == UNCHANGED_TIME
    time_ms = None if is_unchanged else call.number("modificationtime")
    await call.ask(SetAttributes(call.path, modified=None if time_ms is None else time_ms / 1000))
