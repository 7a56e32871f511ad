"""The limits on files, disks and the size of jobs. docs/limits.md states them for users."""

from dfswire.errors import BadRequest
from dfswire.text import GIB, KIB, MIB, count_of, format_size

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 4096
MAX_DEPTH = 100
MAX_MESSAGE_BYTES = 32 * MIB
MAX_EDIT_BYTES = 4 * MAX_MESSAGE_BYTES
"""Of the rows that one request changes. An edit holds their old values and their new ones."""
MAX_CHUNKS_PER_FILE = 100_000
MIN_CHUNK_BYTES = KIB
MAX_CHUNK_BYTES = GIB
MAX_CHUNKS_TOGETHER = 8
"""In one write. A node syncs each before it answers, and must not seem to have stalled."""
MAX_NODE_MESSAGE_BYTES = 192 * KIB
"""To a chunkserver. The longest is a write's header, with the checksums of the largest chunk."""
MAX_REPLICATION = 32
MAX_OWNER_BYTES = 100
MAX_MODE = 0o1777
MAX_TIME_S = 32_503_680_000
"""The year 3000, which every listing can still print."""

MAX_RESERVE_BYTES = 256 * MIB
MAX_MAPS = 100_000
MAX_REDUCERS = 10_000
MAX_SLOTS = 1024
MAX_PARTITIONS = 10_000_000
"""Maps times reducers, in one step. Each is a fetch, and takes room in the scheduler's memory."""
MAX_OUTCOME_BYTES = 4 * MIB
"""Of what an attempt reports: room for as many counters and partitions as a task may have."""

MAX_SNAPSHOTS = 10_000
MAX_SNAPSHOTS_PER_USER = 100

MAX_USERS = 2000
DEFAULT_QUOTA_BYTES = 10 * GIB
DEFAULT_QUOTA_NAMES = 100_000
MAX_QUOTA = 2**62
MAX_OPEN_WRITES_PER_USER = 2000
"""A put of many small files keeps some hundreds open."""
MAX_SMALL_CHUNKS_PER_USER = 100_000
"""Of files that are cut into chunks under 1 MiB, whose metadata a quota on space hardly bounds."""
MAX_JOBS_PER_USER = 20
"""Of those that run, wait, or are being submitted."""
MAX_PINNED_PER_JOB = 200_000
"""Files and their chunks together, in the input of a user's job. No quota counts these rows."""
PERMIT_PERIOD_S = 120
"""A permit lasts for the rest of its period, and for the next."""

MAX_CONNECTIONS_PER_USER = 256
"""To one daemon, with a request under way. A parallel put has up to 64, and a reducer has one."""
MAX_WEB_CONNECTIONS_PER_USER = 64
"""Fewer, since a transfer through `web` has a thread, and buffers."""
MAX_CONNECTIONS_OF_ALL_USERS = 2048
MAX_STRANGERS = 512
"""Connections to one daemon that have yet to show a credential."""
MAX_HEAD_BYTES = 64 * KIB
"""Of a request's first line and headers."""
SMALL_MESSAGE_BYTES = 64 * KIB
MAX_MESSAGE_BYTES_PER_USER = 2 * MAX_MESSAGE_BYTES
"""Of the larger requests and replies that a master holds in memory for one user."""
MAX_INCOMING_BYTES_PER_USER = 4 * MAX_CHUNK_BYTES
"""Of the chunks that one user is sending to one node. No quota counts those of a write given up."""

PAGE_ITEMS = 1000
"""Listings and reports travel in pages of this many items, so that none stalls a daemon."""


def reserve_bytes(capacity_bytes: int) -> int:
    """What a node leaves free on its disk, since the NameNode's database may be on the same one."""
    return min(MAX_RESERVE_BYTES, capacity_bytes // 20)


def most_maps(reducers: int) -> int:
    return min(MAX_MAPS, MAX_PARTITIONS // max(reducers, 1))


def check_task_counts(maps: int | None, reducers: int) -> None:
    """Maps that no one asked for by number need no check: planning keeps them to `most_maps`."""
    if reducers > MAX_REDUCERS:
        raise BadRequest(f"a step may have at most {MAX_REDUCERS:,} reducers, not {reducers:,}")
    if maps is not None and maps > most_maps(reducers):
        raise BadRequest(
            f"{maps:,} maps are too many for {count_of(reducers, 'reducer')}: a step may have "
            f"{MAX_MAPS:,} maps, and its maps times its reducers may come to {MAX_PARTITIONS:,}"
        )


def check_chunk_size(size: int) -> None:
    if not MIN_CHUNK_BYTES <= size <= MAX_CHUNK_BYTES:
        low, high = format_size(MIN_CHUNK_BYTES), format_size(MAX_CHUNK_BYTES)
        raise BadRequest(f"the chunk size must be from {low} to {high}, not {size} bytes")


def check_replication(copies: int) -> None:
    if not 1 <= copies <= MAX_REPLICATION:
        raise BadRequest(f"replication must be from 1 to {MAX_REPLICATION}, not {copies}")


def check_quota(limit: int) -> None:
    if not 0 <= limit <= MAX_QUOTA:
        raise BadRequest(f"a quota must be from 0 to {MAX_QUOTA:,}")


def check_attributes(
    owner: str | None = None, mode: int | None = None, modified: float | None = None
) -> None:
    if owner is not None and not (
        owner.isprintable() and 0 < len(owner.encode()) <= MAX_OWNER_BYTES
    ):
        raise BadRequest(f"an owner's name is 1 to {MAX_OWNER_BYTES} bytes of printable text")
    if mode is not None and not 0 <= mode <= MAX_MODE:
        raise BadRequest(f"a mode must be from 0 to {MAX_MODE:o} in octal, not {mode:o}")
    if modified is not None and not 0 <= modified <= MAX_TIME_S:
        raise BadRequest("a time must lie between the years 1970 and 3000")


def check_chunk_count(file_size: int, chunk_size: int, path: str) -> None:
    if file_size > MAX_CHUNKS_PER_FILE * chunk_size:
        enough = 1 << ((file_size - 1) // MAX_CHUNKS_PER_FILE).bit_length()
        raise BadRequest(
            f"a file holds at most {MAX_CHUNKS_PER_FILE:,} chunks; "
            f"choose a chunk size of {format_size(enough)} or more",
            path,
        )
