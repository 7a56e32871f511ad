"""People who write, change and read files, and who hold the cluster to what it told them."""

from contextlib import suppress

from dfslab.sim.checks.ledger import PromisedFile, Violation
from dfslab.sim.hosts.client import Client, NoHolderKnown, Written
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.scenario import CHUNK_BYTES
from dfslab.sim.world.disk import CONTENTS
from dfslab.sim.world.trace import Remark
from dfswire.errors import Busy, DataUnavailable, DfsError, Superseded
from dfswire.messages import files
from dfswire.messages.chunks import chunk_name
from dfswire.text import KIB

CHUNK_SIZES = (100 * KIB, CHUNK_BYTES // 4, CHUNK_BYTES)
WRITER_DEATH_CHANCE = 0.02
BACKUP_EVERY_S = 3


async def take_backups_until(cluster: Cluster, end_s: float) -> None:
    """An operator's part. What a backup names must outlast any append."""
    site, random = cluster.site, cluster.site.random_for("backups")
    while site.timeline.now_s < end_s:
        if named := cluster.namenode.take_backup():
            cluster.ledger.backed_up |= named
            site.trace.add(Remark("an operator takes a backup"))
        await site.timeline.sleep(random.uniform(0, 2 * BACKUP_EVERY_S))


class User:
    """No one else changes a user's files, so it always knows what they should hold."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._site, self._ledger = cluster, cluster.site, cluster.ledger
        self._client = Client(cluster.site, name)
        self._random = cluster.site.random_for(name)
        self._paths = [f"/{name}-{letter}" for letter in "abc"]

    async def change_files_until(self, end_s: float) -> None:
        while self._site.timeline.now_s < end_s:
            path, other = self._random.sample(self._paths, 2)
            choices = ["overwrite", "overwrite", "append", "read", "rename", "remove", "setrep"]
            action = self._random.choice(choices) if path in self._ledger.files else "overwrite"
            try:
                await self._do(action, path, other)
            except DfsError as error:
                raise Violation("wrong answer", f"{action} was refused: {error}") from None
            await self._site.timeline.sleep(self._random.uniform(0, 3))

    async def read_inputs_until(self, end_s: float) -> None:
        while self._site.timeline.now_s < end_s:
            await self._read(self._random.choice(self._cluster.inputs))
            await self._site.timeline.sleep(self._random.uniform(0, 3))

    async def _do(self, action: str, path: str, other: str) -> None:
        ledger, ask = self._ledger, self._client.ask
        match action:
            case "overwrite" | "append":
                # Faults may fairly make a write fail, if it then leaves the file as it was.
                with suppress(Busy, DataUnavailable, Superseded):
                    await self._write(path, "append" if action == "append" else "overwrite")
            case "read":
                await self._read(path)
            case "rename":
                await ask(files.Rename(path, other, overwrite=True))
                if replaced := ledger.release(other):
                    ledger.promise_in_trash(other, replaced, replaced=True)
                if moved := ledger.release(path):
                    ledger.promise_file(other, moved)
            case "remove":
                removed, skip_trash = ledger.release(path), self._random.random() < 0.5
                await ask(files.Remove(path, skip_trash=skip_trash))
                if removed and not skip_trash:
                    ledger.promise_in_trash(path, removed, replaced=False)
            case "setrep":
                ledger.files[path].replication = copies = self._random.randint(2, 4)
                await ask(files.SetReplication(path, copies))

    async def _write(self, path: str, mode: files.WriteMode) -> None:
        lease, grant = await self._client.begin(path, mode)
        chunks: list[Written] = []
        offset = grant.offset
        carried = self._ledger.files[path].chunks[-1].size if grant.tail else 0
        for _ in range(self._random.randint(1, 2)):
            size = min(carried + self._random.choice(CHUNK_SIZES), CHUNK_BYTES)
            content = self._random.randrange(CONTENTS)
            chunks.append(await self._client.send(lease, offset, size, content))
            offset += size
        if self._random.random() < WRITER_DEATH_CHANCE:
            self._site.trace.add(Remark(f"the writer of {path} dies"))
            return
        old = await self._finish(path, files.FinishWrite(lease, offset))
        if old and mode == "append":
            self._ledger.promise_file(path, self._appended(old, chunks, bool(grant.tail)))
            return
        if old:
            self._ledger.promise_in_trash(path, old, replaced=True)
        self._ledger.promise(path, chunks)

    async def _finish(self, path: str, request: files.FinishWrite) -> PromisedFile | None:
        """Returns the file that was at the path."""
        old = self._ledger.release(path)
        try:
            await self._client.ask(request)
        except DfsError:
            if old:
                self._ledger.promise_file(path, old)
            raise
        return old

    def _appended(self, old: PromisedFile, new: list[Written], rewrote_tail: bool) -> PromisedFile:
        kept, former_tails = list(old.chunks), list(old.former_tails)
        if rewrote_tail and (tail := kept.pop()).replica in self._ledger.backed_up:
            former_tails.append(tail)
        return PromisedFile([*kept, *new], old.replication, former_tails)

    async def _read(self, path: str) -> None:
        opened, promised = await self._client.open(path), self._ledger.files[path].chunks
        if [chunk.replica for chunk in opened.chunks] != [w.replica for w in promised]:
            raise Violation("wrong answer", f"{path} does not have the chunks that were written")
        index = self._random.randrange(len(promised))
        try:
            content = await self._client.read(opened.status, opened.chunks[index])
        except NoHolderKnown as error:
            self._judge_claim_of_loss(promised[index], error)
        except DataUnavailable:
            pass  # While its holders are away, a chunk may be out of reach.
        else:
            if content != promised[index].content:
                chunk = promised[index].replica.chunk
                text = f"a reader of {path} got other bytes than {chunk_name(chunk)} was given"
                raise Violation("wrong answer", text, chunk)

    def _judge_claim_of_loss(self, written: Written, error: NoHolderKnown) -> None:
        """The NameNode is excused if the holders were away for long enough to be given up."""
        holders, now_s = self._ledger.sound_on(written.replica), self._site.timeline.now_s
        machines = [self._site.machines[node] for node in holders]
        if len(holders) > 1 and all(machine.may_seem_dead_until_s < now_s for machine in machines):
            text = (
                f'a reader failed with "{error}", though it is sound on {", ".join(holders)}, '
                "none of which was away for long"
            )
            raise Violation("wrong answer", text, written.replica.chunk)
