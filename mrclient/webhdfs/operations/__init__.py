"""Every operation that the gateway answers, by HTTP method and name."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from mrclient.webhdfs.call import Call, Download, Json, Upload
from mrclient.webhdfs.operations import changing, content, looking


class Operation(NamedTuple):
    run: Callable[[Call], Awaitable[Json | None] | Json | Download | Upload | None]
    """A coroutine runs in the event loop, and any other function in a thread."""
    check: Callable[[Call], object] | None = None
    """If there is one, the first request gets only this, and a redirect."""


OPERATIONS = {
    ("GET", "GETFILESTATUS"): Operation(looking.file_status),
    ("GET", "GETFILELINKSTATUS"): Operation(looking.file_status),
    ("GET", "LISTSTATUS"): Operation(looking.list_status),
    ("GET", "LISTSTATUS_BATCH"): Operation(looking.list_status_batch),
    ("GET", "GETCONTENTSUMMARY"): Operation(looking.content_summary),
    ("GET", "GETFILEBLOCKLOCATIONS"): Operation(looking.block_locations),
    ("GET", "GET_BLOCK_LOCATIONS"): Operation(looking.located_blocks),
    ("GET", "GETHOMEDIRECTORY"): Operation(looking.home_directory),
    ("GET", "GETSERVERDEFAULTS"): Operation(looking.server_defaults),
    ("GET", "GETSTATUS"): Operation(looking.space),
    ("GET", "OPEN"): Operation(content.open_file, content.check_open),
    ("GET", "GETFILECHECKSUM"): Operation(content.checksum, looking.require_file),
    ("PUT", "CREATE"): Operation(content.create, content.check_create),
    ("POST", "APPEND"): Operation(content.append, looking.require_file),
    ("PUT", "MKDIRS"): Operation(changing.mkdirs),
    ("PUT", "RENAME"): Operation(changing.rename),
    ("PUT", "SETOWNER"): Operation(changing.set_owner),
    ("PUT", "SETPERMISSION"): Operation(changing.set_permission),
    ("PUT", "SETREPLICATION"): Operation(changing.set_replication),
    ("PUT", "SETTIMES"): Operation(changing.set_times),
    ("DELETE", "DELETE"): Operation(changing.delete),
}
