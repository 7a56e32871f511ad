"""Messages that may be late, lost or doubled, and links that take time to carry a chunk."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from random import Random
from typing import Any, NamedTuple, cast

from dfslab.sim.world.timeline import Process, Promise, Timeline
from dfswire.errors import DfsError, Standby, TryAgain, Unreachable
from dfswire.messages import Reply, Request
from dfswire.text import MIB

LATENCY_S = 0.001
LONGEST_DELAY_S = 4
RETRY_PAUSE_S = 0.25
NODE_BYTES_PER_S = 250 * MIB
UPLINK_BYTES_PER_S_PER_NODE = 60 * MIB
"""All that leaves a rack queues for one link, which is too thin for all its nodes at once."""

Respond = Callable[[object], None]
"""Takes the reply, or the `DfsError` that refuses the request."""
Listener = Callable[[Request[Any], str, Respond], None]


class Kind(NamedTuple):
    """Daemons of which one is active, and the others stand by."""

    names: Sequence[str]
    active: Callable[[], str | None]


class Network:
    """The links between all the processes of a run, each of which has a name."""

    def __init__(
        self, timeline: Timeline, random: Random, racks: dict[str, str], stall_s: float
    ) -> None:
        self.listeners: dict[str, Listener] = {}
        self.kinds: dict[str, Kind] = {}
        self.last_active: dict[tuple[str, str], str] = {}
        """For a caller and a kind, the daemon that the caller takes for the active one."""
        self.paused: dict[str, Process] = {}
        """The last process of each name to be paused. Until it goes on, requests wait unread."""
        self.cut_off: set[str] = set()
        self.cut_links: set[tuple[str, str]] = set()
        """Nothing gets from the first of a pair to the second, though it may get back."""
        self.latency_s = LATENCY_S
        self.trouble = 0.0
        """The chance that anything goes wrong with a message, or with a hop of a pipeline."""
        self.mishaps: Counter[str] = Counter()
        self.cross_rack_bytes = 0
        self._timeline = timeline
        self._random = random
        self._stall_s = stall_s
        self._racks = racks
        self._rack_sizes = Counter(racks.values())
        self._uplink_free_s = dict.fromkeys(self._rack_sizes, 0.0)
        self._request_ids = count()

    async def call(
        self, source: str, target: str, request: Request[Reply], request_id: str = ""
    ) -> Reply:
        """Ask once. `Unreachable` leaves it open whether the request took effect, or will."""
        if target in self.kinds:
            outcome = await self._call_active(source, target, request, request_id)
        else:
            outcome = await self.send(source, target, request, request_id)
        if isinstance(outcome, DfsError):
            raise outcome
        return cast(Reply, outcome)

    def send(
        self, source: str, target: str, request: Request[Any], request_id: str = ""
    ) -> Promise[object]:
        """The promise is of the reply, or of the `DfsError` that stands for it."""
        answer: Promise[object] = Promise()
        respond = partial(self._send_reply, target, source, answer)
        deliver = partial(self._deliver, target, request, request_id)
        if self._is_cut(source, target):
            self._break(answer, target, self._stall_s)
        elif mishap := self._mishap("delayed", "dropped", "repeated", "late"):
            self._send_badly(mishap, deliver, respond, answer, target)
        else:
            self._timeline.after(self._latency_s(), partial(deliver, respond))
        return answer

    async def ask(self, source: str, target: str, request: Request[Reply]) -> Reply:
        """Keep asking through restarts and safe mode, under one request id."""
        request_id = str(next(self._request_ids))
        while True:
            try:
                return await self.call(source, target, request, request_id)
            except TryAgain:
                await self._timeline.sleep(RETRY_PAUSE_S * self._random.uniform(0.5, 1))

    def connects(self, one: str, other: str) -> bool:
        """Whether a stream of bytes can flow between them. A paused process takes none."""
        return not (self._is_cut(one, other) or self._paused(one) or self._paused(other))

    def stream_mishap(self) -> str:
        return self._mishap("broken stream", "broken stream", "garbled stream")

    def transfer_s(self, source: str, target: str, size: int) -> float:
        """Books the bytes' passage, and returns how long it will take."""
        if source == target:
            return 0
        rack = self._racks.get(source)
        if rack is None or self._racks.get(target) in (rack, None):
            return size / NODE_BYTES_PER_S
        now_s, bytes_per_s = self._timeline.now_s, UPLINK_BYTES_PER_S_PER_NODE
        start_s = max(now_s, self._uplink_free_s[rack])
        self._uplink_free_s[rack] = start_s + size / (bytes_per_s * self._rack_sizes[rack])
        self.cross_rack_bytes += size
        return max(self._uplink_free_s[rack] - now_s, size / NODE_BYTES_PER_S)

    async def _call_active(
        self, source: str, kind: str, request: Request[Any], request_id: str
    ) -> object:
        """As `Caller` does: ask each at most once, and first the one that was last found active."""
        untried = list(self.kinds[kind].names)
        while untried:
            last = self.last_active.get((source, kind), "")
            untried.remove(name := last if last in untried else untried[0])
            answer = self.send(source, name, request, request_id)
            self._look_for_heir(source, kind, name, answer, self._stall_s)
            if not isinstance(outcome := await answer, Standby | Unreachable):
                self.last_active[source, kind] = name
                return outcome
        return Unreachable(f"no {kind} is active")

    def _look_for_heir(
        self, source: str, kind: str, name: str, answer: Promise[object], patience_s: float
    ) -> None:
        """While it waits for `name`, a caller looks now and then whether another has taken over."""
        was_cut = self._is_cut_either_way(source, name)

        def look() -> None:
            if answer.is_settled:
                return
            heir = self.kinds[kind].active()
            # When a cut heals, TCP sends again what was lost. Here the caller does.
            has_healed = was_cut and not self._is_cut_either_way(source, name)
            if heir and heir != name and self.connects(source, heir):
                self.last_active[source, kind] = heir
            elif patience_s > RETRY_PAUSE_S and not has_healed:
                self._look_for_heir(source, kind, name, answer, patience_s - RETRY_PAUSE_S)
                return
            answer.settle(Unreachable(f"{name} does not answer"))

        self._timeline.after(RETRY_PAUSE_S, look)

    def _is_cut_either_way(self, one: str, other: str) -> bool:
        return bool(self.cut_links or self.cut_off) and (
            self._is_cut(one, other) or self._is_cut(other, one)
        )

    def _is_cut(self, one: str, other: str) -> bool:
        if (one, other) in self.cut_links:
            return True
        return one != other and (one in self.cut_off or other in self.cut_off)

    def _paused(self, name: str) -> Process | None:
        process = self.paused.get(name)
        return process if process and process.is_paused else None

    def _send_badly(
        self,
        mishap: str,
        deliver: Callable[[Respond], None],
        respond: Respond,
        answer: Promise[object],
        target: str,
    ) -> None:
        """A `late` request arrives after its connection has broken, and its sender moved on."""
        if mishap == "repeated":
            self._timeline.after(self._latency_s(), partial(deliver, respond))
        if mishap in ("dropped", "late"):
            self._break(answer, target, self._latency_s())
        if mishap != "dropped":
            self._timeline.after(self._delay_s(), partial(deliver, respond))

    def _deliver(
        self, target: str, request: Request[Any], request_id: str, respond: Respond
    ) -> None:
        listener, broken = self.listeners.get(target), Unreachable(f"cannot reach {target}")
        if listener is None:
            respond(broken)
        elif process := self._paused(target):
            self._timeline.after(self._stall_s, partial(respond, broken))
            process.hold_up(
                lambda: listener(request, request_id, respond) if process.alive else respond(broken)
            )
        else:
            listener(request, request_id, respond)

    def _send_reply(self, source: str, target: str, answer: Promise[object], reply: object) -> None:
        if self._is_cut(source, target):
            self._break(answer, source, self._stall_s)
        elif (mishap := self._mishap("delayed", "dropped")) == "dropped":
            self._break(answer, source, self._latency_s())
        else:
            delay_s = self._delay_s() if mishap else self._latency_s()
            self._timeline.after(delay_s, partial(answer.settle, reply))

    def _break(self, answer: Promise[object], peer: str, delay_s: float) -> None:
        self._timeline.after(delay_s, partial(answer.settle, Unreachable(f"cannot reach {peer}")))

    def _mishap(self, *kinds: str) -> str:
        if self._random.random() >= self.trouble:
            return ""
        kind = self._random.choice(kinds)
        self.mishaps[kind] += 1
        return kind

    def _latency_s(self) -> float:
        return self.latency_s * (0.5 + self._random.random())

    def _delay_s(self) -> float:
        """Mostly short, where races are; now and then long enough to make a node look stale."""
        return LONGEST_DELAY_S * self._random.random() ** 3
