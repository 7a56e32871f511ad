"""Leases: a client keeps an open file, or a job's staging folder, by saying that it is alive."""

from collections.abc import Iterable

from dfswire.clock import AwakeTimer


class Leases:
    """A set of leases, each with the time of its last renewal. The times are not stored."""

    def __init__(self, timer: AwakeTimer, lease_s: float, held: Iterable[str]) -> None:
        """After a restart, every holder has a whole term in which to find the NameNode again."""
        self._timer = timer
        self.lease_s = lease_s
        self._renewed_s = dict.fromkeys(held, timer.now_s())

    def __len__(self) -> int:
        return len(self._renewed_s)

    def __contains__(self, lease: str) -> bool:
        return lease in self._renewed_s

    def grant(self, lease: str) -> None:
        self._renewed_s[lease] = self._timer.now_s()

    def renew(self, leases: Iterable[str]) -> None:
        for lease in leases:
            if lease in self:
                self.grant(lease)

    def renew_all(self) -> None:
        self.renew(list(self._renewed_s))

    def end(self, lease: str) -> None:
        self._renewed_s.pop(lease, None)

    def expired(self) -> list[str]:
        oldest_s = self._timer.now_s() - self.lease_s
        return [lease for lease, renewed_s in self._renewed_s.items() if renewed_s < oldest_s]
