"""The faults that befall the NameNodes, each at a moment when it is likeliest to do harm.

Raft's mistakes show only after several faults in just the wrong order. So a run has few kinds of
fault and of moment, which then recur, and the next run has others. That is called swarm testing.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, get_args

from dfslab.sim.consensus.clients import Clients
from dfslab.sim.consensus.watch import Moment, Watch
from dfslab.sim.hosts.namenodes import NameNodeHost, NameNodes
from dfslab.sim.world.timeline import Process, Promise
from dfslab.sim.world.trace import Fault, FaultKind, Remark
from dfswire.cluster.settings import DEFAULT_PORT
from dfswire.errors import DfsError
from dfswire.messages import Request
from dfswire.messages.namenodes import (
    FIRST_MACHINE,
    HandOver,
    NameNodeCount,
    SetNameNodes,
    TakeCheckpoint,
    TakeSeat,
)

STRIKES = 4
MOMENT_PATIENCE_S = 1.6
"""If the chosen moment has not come by then, the fault strikes anyway."""

Undo = Callable[[], None]


class Saboteur:
    """It strikes a few times. `sizes` are the numbers of NameNodes that an operator may ask for."""

    def __init__(
        self,
        namenodes: NameNodes,
        watch: Watch,
        clients: Clients,
        sizes: Sequence[NameNodeCount],
        random: Random,
    ) -> None:
        self.operator = Process(namenodes.site.timeline)
        self._namenodes, self._watch, self._clients = namenodes, watch, clients
        self._site, self._hosts = namenodes.site, list(namenodes.hosts.values())
        self._sizes = sizes
        self._random = random
        self._trap: tuple[Moment | None, Promise[None]] | None = None
        self._lasting: dict[Undo, None] = {}
        self._until_next: list[Undo] = []
        self._cuts: Counter[tuple[str, str]] = Counter()
        # Only what is promised: with fewer than three voters no folder may be harmed, and with
        # fewer than five a harmed folder and a torn write may together leave too few to elect.
        self._may_harm = 1 not in sizes and random.random() < 0.5
        for host in self._hosts:
            host.folder.may_tear = not self._may_harm or min(sizes) == 5
            host.on_power_cut = partial(self._note_power_cut, host)
        kinds = [self._crash, self._cut_power, self._cut_all_power, self._cut_power_in_mid_write]
        kinds += [self._isolate, self._isolate, self._cut_links, self._pause, self._fill_disks]
        self._kinds = random.sample([*kinds, self._operate], random.choice((1, 1, 2, 3)))
        self._kinds += [self._harm_folder] * self._may_harm + [self._resize] * (len(sizes) > 1)
        moments: list[Moment | None] = [None, *get_args(Moment)[:4]]
        moments += ["roster", "copy"] if self._may_harm or len(sizes) > 1 else []
        self._moments = random.sample(moments, random.choice((1, 2, 3)))
        self._is_relay = random.random() < 0.4
        """Whether each fault lasts until the next strikes."""
        watch.on_moment = self._at_moment

    async def inject(self) -> None:
        random, network, timeline = self._random, self._site.network, self._site.timeline
        usual_s = network.latency_s
        network.latency_s = random.choice((usual_s, usual_s, 0.03, 0.1))
        network.trouble = random.choice((0, 0, 0.05, 0.2))
        if network.trouble or network.latency_s != usual_s:
            text = f"messages take {network.latency_s * 1000:.0f} ms, and {network.trouble:.0%}"
            self._tell("bad-network", [], f"{text} are delayed, dropped or repeated")
        for _ in range(STRIKES):
            self._trap = trap = random.choice(self._moments), Promise[None]()
            wait_s = MOMENT_PATIENCE_S if trap[0] else random.random()
            timeline.after(wait_s, partial(self._at_no_moment, trap))
            self._clients.start_one(within_s=0.3)
            await trap[1]
        await timeline.sleep(MOMENT_PATIENCE_S * random.choice((0.1, 1)))
        for undo in list(self._lasting):
            self._end(undo)
        network.latency_s, network.trouble = usual_s, 0
        for host in self._hosts:
            host.folder.steps_to_power_cut = None
            if host.folder.is_image_rotten:  # An idle member would find it at its next checkpoint.
                host.crash()
            host.start()
        self._tell("return", [], "all faults have ended")

    # When to strike.

    def _at_moment(self, moment: Moment, name: str) -> None:
        if moment == "election":
            self._clients.start_one(within_s=0.05)
            self._clients.start_one(within_s=0.5)
        if self._trap and self._trap[0] == moment:
            self._strike(self._namenodes.hosts[name])

    def _at_no_moment(self, trap: object) -> None:
        if self._trap is trap:
            leader = self._namenodes.leader if self._random.random() < 0.7 else None
            self._strike(leader or self._random.choice(self._hosts))

    def _strike(self, host: NameNodeHost) -> None:
        if self._trap:
            self._site.timeline.after(0, partial(self._trap[1].settle, None))
        earlier, self._until_next, self._trap = self._until_next, [], None
        for undo in earlier:
            self._site.timeline.after(0, partial(self._end, undo))
        self._random.choice(self._kinds)(host)

    def _for_a_while(self, undo: Undo, may_be_brief: bool = True) -> None:
        self._lasting[undo] = None
        if self._is_relay:
            self._until_next.append(undo)
        else:
            longest_s = self._random.choice((0.01, 0.01, 0.4, 3) if may_be_brief else (3,))
            self._site.timeline.after(longest_s * self._random.random(), partial(self._end, undo))

    def _end(self, undo: Undo) -> None:
        if undo in self._lasting:
            del self._lasting[undo]
            undo()

    # The faults.

    def _crash(self, host: NameNodeHost) -> None:
        self._tell("crash", [host], f"{host.name} crashes")
        host.crash()
        self._start_later(host)

    def _cut_power(self, host: NameNodeHost) -> None:
        self._tell("power-cut", [host], f"{host.name} loses power")
        host.cut_power()
        self._start_later(host)

    def _cut_all_power(self, _: NameNodeHost) -> None:
        self._tell("power-cut", self._hosts, "every NameNode loses power")
        for host in self._hosts:
            host.cut_power()
            self._start_later(host)
        if self._may_harm:
            self._harm_folder(self._random.choice(self._hosts))

    def _cut_power_in_mid_write(self, host: NameNodeHost) -> None:
        for each in self._random.choice(([host], [self._random.choice(self._hosts)], self._hosts)):
            each.folder.steps_to_power_cut = self._random.choice((1, 1, 1, 0, 2, 3, 4, 5))

    def _note_power_cut(self, host: NameNodeHost) -> None:
        self._tell("power-cut", [host], f"{host.name} loses power as it writes")
        self._start_later(host)

    def _start_later(self, host: NameNodeHost) -> None:
        def start() -> None:
            if not host.member:
                self._tell("return", [host], f"{host.name} starts")
                host.start()

        self._for_a_while(start)

    def _pause(self, host: NameNodeHost) -> None:
        def go_on(process: Process = host.process) -> None:
            self._tell("return", [host], f"{host.name} goes on")
            process.go_on()

        self._tell("pause", [host], f"{host.name} is paused")
        host.pause()
        self._for_a_while(go_on, may_be_brief=False)

    def _isolate(self, host: NameNodeHost) -> None:
        """Clients still reach it. Of five, a second may be on its side."""
        side = {host.name, self._random.choice(self._hosts).name if self._hosts[3:] else host.name}
        links = {(one, other.name) for one in side for other in self._hosts}
        links = {link for link in links if link[1] not in side}
        text = f"{' and '.join(sorted(side))} cannot reach the other NameNodes, nor be reached"
        self._partition(host, links | {(other, one) for one, other in links}, text)

    def _cut_links(self, host: NameNodeHost) -> None:
        others = [other.name for other in self._hosts if other is not host]
        others = sorted(
            self._random.sample(others, self._random.randint(bool(others), len(others)))
        )
        if self._random.random() < 0.5:
            text = f"nothing gets from {host.name} to {', '.join(others)}"
            self._partition(host, {(host.name, other) for other in others}, text)
        else:
            text = f"nothing gets from {', '.join(others)} to {host.name}"
            self._partition(host, {(other, host.name) for other in others}, text)

    def _partition(self, host: NameNodeHost, links: set[tuple[str, str]], text: str) -> None:
        def mend() -> None:
            self._tell("return", [host], f"{host.name}'s links are mended")
            self._cuts -= Counter(links)
            self._site.network.cut_links = set(self._cuts)

        if links:
            self._tell("partition", [host], text)
            self._cuts += Counter(links)
            self._site.network.cut_links = set(self._cuts)
            self._for_a_while(mend, may_be_brief=False)

    def _fill_disks(self, host: NameNodeHost) -> None:
        def mend() -> None:
            self._tell("return", hosts, f"{names} can write again")
            for each in hosts:
                each.folder.fault = ""

        hosts = self._random.choice(([host], [host], self._hosts))
        names, is_full = ", ".join(each.name for each in hosts), self._random.random() < 0.7
        if is_full:
            self._tell("full-disk", hosts, f"the disk is full at {names}")
        else:
            self._tell("failing-disk", hosts, f"every write fails at {names}")
        for each in hosts:
            each.folder.fault = "full" if is_full else "failing"
        self._for_a_while(mend, may_be_brief=False)

    def _harm_folder(self, host: NameNodeHost) -> None:
        """One at a time: another only when all is mended."""
        if not self._watch.is_all_mended():
            self._cut_power(host)
            return
        self._watch.harmed = {host.name}
        harm = self._random.choice(("folder", "log", "log", "database"))
        if harm == "database":
            self._tell("rot", [host], f"a bit flips in {host.name}'s database")
            host.folder.rot_image()
            return
        if harm == "log":
            self._tell("rot", [host], f"{host.name} stops, and a bit flips in its edit log")
            host.cut_power()
            host.folder.rot_log()
        else:
            self._tell("loss", [host], f"{host.name} stops, and its folder is lost")
            host.wipe()
            if len(self._sizes) == 1:  # Or else seats would wait for machines that never come.
                self.operator.spawn(self._offer_machine(f"m{self._site.timeline.now_s}"))
        self._start_later(host)

    async def _offer_machine(self, machine: str) -> None:
        """It may get the seat of any member that is silent. That seat's host then stands for it."""
        with suppress(DfsError):
            for name, is_new in (FIRST_MACHINE, False), (machine, True):
                offer = TakeSeat(name, name or "first", (DEFAULT_PORT,), is_new, self._sizes[0])
                await self._namenodes.ask("operator", offer)

    def _resize(self, _: NameNodeHost) -> None:
        count = self._random.choice(self._sizes)
        self._ask(SetNameNodes(count), f"an operator wants {count} NameNodes")

    def _operate(self, _: NameNodeHost) -> None:
        if self._random.random() < 0.2:
            self._ask(TakeCheckpoint(), "an operator asks for a checkpoint")
        else:
            heir = self._random.choice(self._hosts).name
            self._ask(HandOver(heir), f"an operator asks for a hand-over to {heir}")

    def _ask(self, request: Request[Any], text: str) -> None:
        async def ask() -> None:
            with suppress(DfsError):
                await self._namenodes.ask("operator", request)

        self._site.trace.add(Remark(text))
        self.operator.spawn(ask())

    def _tell(self, kind: FaultKind, hosts: Sequence[NameNodeHost], text: str) -> None:
        self._site.trace.add(Fault(kind, tuple(host.name for host in hosts), text))
