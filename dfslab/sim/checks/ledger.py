"""What users were promised, held against what is on the disks. This is the safety check."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from dfslab.sim.checks.fragments import Placed, has_a_safe_set, in_words
from dfslab.sim.hosts.client import Written
from dfslab.sim.scenario import REPLICATION
from dfslab.sim.world.disk import MemoryDisk
from dfswire.coding import CODINGS
from dfswire.messages.chunks import Fragment, ReplicaId, are_enough, chunk_name
from dfswire.text import count_of


@dataclass
class Violation(Exception):
    """The system broke a promise. The story is told of the chunk, job or file that is named."""

    kind: str
    text: str
    chunk: int | None = None
    job: str | None = None
    path: str | None = None

    def __str__(self) -> str:
        return f"{self.kind.upper()}: {self.text}"


@dataclass
class PromisedFile:
    """A file as its user was told that it is."""

    chunks: Sequence[Written]
    replication: int
    former_tails: Sequence[Written] = ()
    """Chunks that appends have replaced, but that a backup of the file names."""

    @property
    def replicas(self) -> list[ReplicaId]:
        return [written.replica for written in (*self.chunks, *self.former_tails)]


@dataclass
class TrashedFile:
    """A file that its user may still take back."""

    path: str
    file: PromisedFile
    replaced: bool
    may_go: bool = False
    """It was replaced, and since then a disk that holds some of it has been full."""

    @property
    def title(self) -> str:
        return f"the {'replaced' if self.replaced else 'removed'} {self.path}"


class Ledger:
    """The promises that stand. The disks tell it of each change, and it is checked each step."""

    def __init__(self) -> None:
        self.files: dict[str, PromisedFile] = {}
        self.trash: list[TrashedFile] = []
        """No run is long enough for any of it to expire."""
        self.backed_up: set[ReplicaId] = set()
        self.ever_on: dict[ReplicaId, dict[MemoryDisk, bool]] = defaultdict(dict)
        """The disks that have had each replica, in order, and whether it is sound there."""
        self.codings: dict[str, str] = {}
        """What was last asked for each of the files that were there from the start."""
        self._fragments: dict[ReplicaId, dict[tuple[Fragment, MemoryDisk], bool]] = defaultdict(
            dict
        )
        """Like `ever_on`, for each chunk's fragments."""
        self._excused_fragments: dict[ReplicaId, set[Placed]] = defaultdict(set)
        """Those that a fault took from a whole set, which may just have been verified."""
        self.touched: list[ReplicaId] = []
        self.unsafe_deletion: Violation | None = None
        """The first. It is told at the end of the run, unless it has led to something worse."""
        self.in_snapshots: dict[str, PromisedFile] = {}
        self.kept: dict[ReplicaId, str] = {}
        """The replicas of those files, each with a path in a snapshot."""
        self._path_of: ChainMap[ReplicaId, str] = ChainMap({}, self.kept)
        self._fewest_wanted: dict[ReplicaId, int] = {}
        self._excused: Counter[ReplicaId] = Counter()
        """Copies that a fault took when the deletion of another may have been on its way."""
        self._deleted: list[tuple[ReplicaId, str]] = []
        self._is_fault = False
        self._once_full: set[MemoryDisk] = set()
        self._evictable: set[ReplicaId] = set()
        """The replicas that have been on such a disk since it filled up."""

    def back_up(self, before: dict[str, PromisedFile]) -> None:
        """A backup names at least the files that stayed as they were while it was taken."""
        for path, file in before.items():
            if self.files.get(path) is file:
                self.backed_up.update(file.replicas)

    def promise(self, path: str, chunks: Sequence[Written]) -> None:
        """Call when a user is told that a new file is written."""
        self.promise_file(path, PromisedFile(chunks, REPLICATION))

    def promise_file(self, path: str, file: PromisedFile) -> None:
        self.files[path] = file
        self._guard(file, path)

    def promise_in_trash(self, path: str, file: PromisedFile, replaced: bool) -> None:
        self.trash.append(trashed := TrashedFile(path, file, replaced))
        self._guard(file, trashed.title)

    def keep(self, in_snapshots: dict[str, PromisedFile]) -> None:
        """Call with the files of all snapshots, after one is taken and before one is deleted."""
        self.in_snapshots = in_snapshots
        self.kept.clear()
        self.kept.update({r: path for path, file in in_snapshots.items() for r in file.replicas})
        self.touched.extend(self.kept)

    def release(self, path: str) -> PromisedFile | None:
        """Call before a user asks for the file to be removed or replaced."""
        if file := self.files.pop(path, None):
            self._unguard(file)
        return file

    def set_replication(self, path: str, copies: int) -> None:
        """Call before a user asks for it."""
        self.files[path].replication = copies
        self._guard(self.files[path], path)

    @contextmanager
    def fault(self) -> Iterator[None]:
        """Copies that go within this are taken by a fault. Any others, the system deleted."""
        self._is_fault = True
        yield
        self._is_fault = False

    def note_full(self, disk: MemoryDisk) -> None:
        self._once_full.add(disk)
        self._evictable.update(replica.whole for replica in disk.files)
        self._excuse_evictions()

    def note_change(self, disk: MemoryDisk, replica: ReplicaId) -> None:
        if disk in self._once_full:
            self._evictable.add(replica.whole)
        if replica.fragment:
            self._note_fragment(disk, replica, replica.fragment)
            return
        disks = self.ever_on[replica]
        was_sound, disks[disk] = disks.get(disk), disk.has_sound(replica)
        if was_sound and not disks[disk]:
            self.touched.append(replica)
            if not self._is_fault:
                self._deleted.append((replica, disk.node))
            elif len(disks) > self._fewest_wanted.get(replica, 0) or self._fragments[replica]:
                self._excused[replica] += 1

    def had_whole_set(self, fragment: ReplicaId) -> bool:
        """Whether each fragment of its chunk and coding has been on some disk."""
        ever = {
            each for each, _ in self._fragments[fragment.whole] if each.policy == fragment.policy
        }
        return len(ever) == CODINGS[fragment.policy].nodes

    def sound_fragments(self, replica: ReplicaId) -> set[Placed]:
        return {
            (f, disk.node) for (f, disk), is_sound in self._fragments[replica].items() if is_sound
        }

    def first_on(self, replica: ReplicaId) -> list[str]:
        return [disk.node for disk in self.ever_on[replica]][:REPLICATION]

    def sound_on(self, replica: ReplicaId) -> list[str]:
        return [disk.node for disk in self.ever_on[replica] if disk.has_sound(replica)]

    def ever_held(self, replica: ReplicaId) -> list[tuple[MemoryDisk, Fragment | None]]:
        """Each disk that has had a chunk, or a fragment of it, whatever has become of that."""
        fragments = ((disk, fragment) for fragment, disk in self._fragments.get(replica, ()))
        return [*((disk, None) for disk in self.ever_on.get(replica, ())), *fragments]

    def file_with(self, chunk: int) -> tuple[str, PromisedFile] | None:
        """A promised file that has this chunk, and what a violation would call it."""
        trashed = ((trashed.title, trashed.file) for trashed in self.trash)
        for path, file in (*self.files.items(), *self.in_snapshots.items(), *trashed):
            if any(written.replica.chunk == chunk for written in file.chunks):
                return path, file
        return None

    def note_torn(self, node: str, replica: ReplicaId) -> None:
        """A power cut may take a new copy whole. One that kept its name would pass for sound."""
        if path := self._path_of.get(replica.whole):
            text = f"{node} keeps the name of {replica} of {path}, but not its bytes"
            raise Violation("torn replica", text, replica.chunk)

    def check_what_was_touched(self) -> None:
        self._excuse_evictions()
        for replica in self.touched:
            parts = (fragment for fragment, _ in self.sound_fragments(replica))
            if replica in self._path_of and not (self.sound_on(replica) or are_enough(parts)):
                raise Violation(
                    "data lost",
                    f"{self._path_of[replica]} was acknowledged, but no disk has a sound copy of "
                    f"its chunk {chunk_name(replica.chunk)}",
                    replica.chunk,
                )
        for replica, node in self._deleted:
            if replica in self._path_of and not self.unsafe_deletion:
                self._check_deletion(replica, node)
        self.touched.clear()
        self._deleted.clear()

    def _note_fragment(self, disk: MemoryDisk, name: ReplicaId, fragment: Fragment) -> None:
        known, is_sound = self._fragments[name.whole], disk.has_sound(name)
        was_sound, known[fragment, disk] = known.get((fragment, disk)), is_sound
        if was_sound and not is_sound:
            self.touched.append(name.whole)
            if not self._is_fault:
                self._deleted.append((name.whole, disk.node))
            elif self.had_whole_set(name):
                self._excused_fragments[name.whole].add((fragment, disk.node))

    def _excuse_evictions(self) -> None:
        for trashed in self.trash if self._evictable else ():
            is_evictable = any(w.replica in self._evictable for w in trashed.file.chunks)
            if trashed.replaced and is_evictable and not trashed.may_go:
                trashed.may_go = True
                self._unguard(trashed.file)

    def _check_deletion(self, replica: ReplicaId, node: str) -> None:
        """Only a spare copy may go. Harm that came before there was one had time to be found."""
        left, wanted = len(self.sound_on(replica)), self._fewest_wanted[replica]
        parts = self.sound_fragments(replica)
        is_coded = has_a_safe_set(parts | self._excused_fragments[replica])
        if left + self._excused[replica] < wanted and not is_coded:
            text = (
                f"{node} deleted a sound copy of chunk {chunk_name(replica.chunk)} of "
                f"{self._path_of[replica]}, which leaves "
                f"{count_of(left, 'sound copy', 'sound copies')} where {wanted} are wanted"
            ) + f", and {in_words(parts)}" * bool(self._fragments[replica])
            self.unsafe_deletion = Violation("unsafe deletion", text, replica.chunk)

    def _guard(self, file: PromisedFile, title: str) -> None:
        for replica in file.replicas:
            self._path_of[replica] = title
            earlier = self._fewest_wanted.get(replica, file.replication)
            self._fewest_wanted[replica] = min(earlier, file.replication)
            self.touched.append(replica)

    def _unguard(self, file: PromisedFile) -> None:
        for replica in file.replicas:
            del self._path_of[replica]
