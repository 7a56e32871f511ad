"""Every operation that the gateway answers, by HTTP method and name."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from mrclient.webhdfs.call import Call, Download, Json, Upload
from mrclient.webhdfs.operations import data, namespace, status


class Operation(NamedTuple):
    run: Callable[[Call], Awaitable[Json | None] | Json | Download | Upload | None]
    """A coroutine runs in the event loop, and any other function in a thread."""
    check: Callable[[Call], object] | None = None
    """If there is one, the first request gets only this, and a redirect."""


OPERATIONS = {
    ("GET", "GETFILESTATUS"): Operation(status.file_status),
    ("GET", "GETFILELINKSTATUS"): Operation(status.file_status),
    ("GET", "LISTSTATUS"): Operation(status.list_status),
    ("GET", "LISTSTATUS_BATCH"): Operation(status.list_status_batch),
    ("GET", "GETCONTENTSUMMARY"): Operation(status.content_summary),
    ("GET", "GETFILEBLOCKLOCATIONS"): Operation(status.block_locations),
    ("GET", "GET_BLOCK_LOCATIONS"): Operation(status.located_blocks),
    ("GET", "GETHOMEDIRECTORY"): Operation(status.home_directory),
    ("GET", "GETSERVERDEFAULTS"): Operation(status.server_defaults),
    ("GET", "GETSTATUS"): Operation(status.space),
    ("GET", "OPEN"): Operation(data.open_file, data.check_open),
    ("GET", "GETFILECHECKSUM"): Operation(data.checksum, status.require_file),
    ("PUT", "CREATE"): Operation(data.create, data.check_create),
    ("POST", "APPEND"): Operation(data.append, status.require_file),
    ("PUT", "MKDIRS"): Operation(namespace.mkdirs),
    ("PUT", "RENAME"): Operation(namespace.rename),
    ("PUT", "SETOWNER"): Operation(namespace.set_owner),
    ("PUT", "SETPERMISSION"): Operation(namespace.set_permission),
    ("PUT", "SETREPLICATION"): Operation(namespace.set_replication),
    ("PUT", "SETTIMES"): Operation(namespace.set_times),
    ("DELETE", "DELETE"): Operation(namespace.delete),
}
