"""The faults that hit the NameNodes of a whole cluster: most often the active one, in mid-commit.

Any number may be away at once, since all come back. One folder at most is lost, and never in a run
that tears a write to a log: a member that doubts its log needs the votes of all the others.
"""

from random import Random

from dfslab.sim.hosts.namenodes import NameNodeHost, NameNodes
from dfslab.sim.world.timeline import Doorbell
from dfslab.sim.world.trace import Fault, FaultKind

SHORT_OUTAGE_S = 3
LONG_OUTAGE_S = 16
YEAR_S = 365 * 24 * 3600


class NameNodeFaults:
    """Each public method is one fault, from its start until all is as it was."""

    def __init__(self, namenodes: NameNodes, random: Random) -> None:
        self._namenodes, self._site = namenodes, namenodes.site
        self._hosts = list(namenodes.hosts.values())
        self._random = random
        self._sleep = namenodes.site.timeline.sleep
        self._is_one_cut_off = False

    async def crash(self) -> None:
        if hosts := await self._victims(may_be_all=True):
            self._note("crash", hosts, f"a crash stops {self._title(hosts)}")
            for host in hosts:
                host.crash()
            await self.restart(hosts)

    async def pause(self) -> None:
        hosts = [h for h in await self._victims(may_be_all=True) if not h.process.is_paused]
        if not hosts:
            return
        self._note("pause", hosts, f"SIGSTOP pauses {self._title(hosts)}")
        processes = {host: host.process for host in hosts}
        for host in hosts:
            host.pause()
        await self._sleep(self._outage_s())
        for host, process in processes.items():
            if process.alive:
                self._note("return", [host], f"{host.name} wakes up")
            process.go_on()

    async def cut_off(self) -> None:
        """Whoever still reaches it may take it for the active one, after it has been deposed."""
        hosts = await self._victims()
        if not hosts or self._is_one_cut_off or len(self._hosts) == 1:
            return
        network, name, title = self._site.network, hosts[0].name, self._title(hosts)
        others, whom = [host.name for host in self._hosts], "the other NameNodes"
        if self._random.random() < 0.6:
            others, whom = [*others, *self._site.machines], f"{whom} and the chunkservers"
        inward = {(other, name) for other in others if other != name}
        outward = {(name, other) for other, _ in inward}
        both_ways = inward | outward, f"the network cuts {title} off from {whom}"
        links, text = self._random.choice([
            *[both_ways] * 6,
            (inward, f"nothing from {whom} reaches {title}"),
            (outward, f"nothing from {title} reaches {whom}"),
            (set(), f"the network cuts {title} off from everything"),
        ])  # fmt: skip
        self._note("partition", hosts, text)
        self._is_one_cut_off = True
        network.cut_links |= links
        if not links:
            network.cut_off.add(name)
        await self._sleep(self._outage_s())
        network.cut_links -= links
        network.cut_off.discard(name)
        self._is_one_cut_off = False
        self._note("return", hosts, f"the network around {name} is whole again")

    async def harm_a_folder(self) -> None:
        """Call once in a run at most."""
        for host in await self._victims():
            if len(self._hosts) > 1 and self._random.random() < 0.5:
                self._note("loss", [host], f"a fire destroys {self._title([host])}, disk and all")
                host.wipe()
            else:
                await self._cut_power_in_mid_write(host)
            await self.restart([host])

    async def set_clock_wrong(self) -> None:
        host = self._namenodes.leader or self._hosts[0]
        host.clock.error_s = self._random.choice([YEAR_S, YEAR_S, -YEAR_S])
        how = "ahead" if host.clock.error_s > 0 else "behind"
        self._note("wrong-clock", [host], f"the NameNode's clock on {host.name} is a year {how}")
        await self._sleep(1)
        host.clock.error_s = 0
        self._note("return", [host], f"the NameNode's clock on {host.name} is right again")

    async def restart(self, hosts: list[NameNodeHost]) -> None:
        """One by one. If the others are running, one stays away for long at times."""
        for host in self._random.sample(hosts, len(hosts)):
            is_long = len(hosts) < len(self._hosts) and self._random.random() < 0.3
            longest_s = LONG_OUTAGE_S if is_long else SHORT_OUTAGE_S / len(hosts)
            await self._sleep(self._random.uniform(0.1, longest_s))
            if not host.member:
                self._note("return", [host], f"{host.name} starts")
                host.start()

    async def _cut_power_in_mid_write(self, host: NameNodeHost) -> None:
        title, is_dark = self._title([host]), Doorbell(self._site.timeline)
        host.on_power_cut = is_dark.ring
        host.folder.steps_to_power_cut = self._random.randrange(4)
        await is_dark.wait(at_most_s=SHORT_OUTAGE_S)
        host.cut_power()
        self._note("power-cut", [host], f"the power fails on {title}")

    async def _victims(self, may_be_all: bool = False) -> list[NameNodeHost]:
        if self._random.random() < 0.6:
            await self._namenodes.at_worst_moment.wait(at_most_s=5)
            await self._sleep(self._random.uniform(0, 0.003))
        luck, active = self._random.random(), self._namenodes.leader
        if may_be_all and luck < 0.25:
            return [host for host in self._hosts if host.member]
        host = active if active and luck < 0.8 else self._random.choice(self._hosts)
        return [host] if host.member else []

    def _outage_s(self) -> float:
        """Half of them are near the longest, and so outlast the timers."""
        return LONG_OUTAGE_S * self._random.uniform(self._random.choice([0, 0.7]), 1)

    def _title(self, hosts: list[NameNodeHost]) -> str:
        active = self._namenodes.leader
        return ", ".join(host.name + (" (active)" if host is active else "") for host in hosts)

    def _note(self, kind: FaultKind, hosts: list[NameNodeHost], text: str) -> None:
        self._site.trace.add(Fault(kind, tuple(host.name for host in hosts), text))
