"""Whether the disk can take replicas. A full or failing one takes none, and still serves reads."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from chunkserver.storage.disk import INCOMING_FOLDER, Disk
from dfswire.clock import Clock
from dfswire.limits import reserve_bytes
from dfswire.replicas.checksums import SEGMENT_BYTES

HUNG_AFTER_STALLS = 3
"""A disk is called hung only after this many stalls, so that a merely busy one stays in use."""


class DiskHealth:
    """What a node knows of its disk: the free space, the last error, and whether it hangs."""

    def __init__(self, disk: Disk, folder: Path, clock: Clock, stall_s: float) -> None:
        self._disk = disk
        self._clock = clock
        self._incoming = folder / INCOMING_FOLDER
        self._hung_after_s = HUNG_AFTER_STALLS * stall_s
        self._error: OSError | None = None
        self._busy_since_s: dict[object, float] = {}
        self.device = disk.device_of(folder)
        self.capacity_bytes = self._free_bytes = 0
        self.check()

    @property
    def free_bytes(self) -> int:
        return 0 if self._is_out_of_space else self._free_bytes

    @property
    def fault(self) -> str:
        now_s, error = self._clock.monotonic_s(), self._error
        if now_s - min(self._busy_since_s.copy().values(), default=now_s) > self._hung_after_s:
            return "it does not answer"
        return "" if error is None or self._is_out_of_space else str(error.strerror)

    @property
    def _is_out_of_space(self) -> bool:
        return getattr(self._error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Wrap each change to the disk in this. If it fails or hangs, the next heartbeat tells."""
        operation = object()
        self._busy_since_s[operation] = self._clock.monotonic_s()
        try:
            yield
        except OSError as error:
            self._error = error
            raise
        finally:
            del self._busy_since_s[operation]

    def require_space(self, size: int) -> None:
        """It measures afresh each time, since other nodes may be filling the same disk."""
        with self.watching():
            self._measure()
        if size > self._free_bytes:
            raise OSError(errno.ENOSPC, "its disk is full")

    def check(self) -> None:
        """Measure the free space and, after an error, try whether writing works again."""
        with suppress(OSError), self.watching():
            self._measure()
            if self._error:
                with self._disk.create(self._incoming / "probe") as probe:
                    self._disk.write(probe, bytes(SEGMENT_BYTES))
                    self._disk.sync(probe)
                self._disk.remove(self._incoming / "probe")
                self._error = None

    def _measure(self) -> None:
        self.capacity_bytes, free = self._disk.capacity_and_free_bytes(self._incoming)
        self._free_bytes = max(0, free - reserve_bytes(self.capacity_bytes))
