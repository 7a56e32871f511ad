"""Seeded damage to one NameNode's files, and the judgement of what the cluster makes of it.

`python -m tests.namenode.rot [FLIPS]` flips that many single bits, 1,000 by default, with three
NameNodes and with one, and prints the tallies.
"""

import re
import shutil
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from dfswire.errors import Damaged
from dfswire.messages.admin import ReadEvents
from dfswire.messages.files import ListFolder, ListTrash, MakeFolder, Remove, Rename
from dfswire.messages.nodes import DeleteReplica
from namenode.metadata.checkpoints import checkpoints_in
from namenode.metadata.database import DATABASE_FILE, check_database
from namenode.metadata.edit_log import EditLog
from namenode.metadata.folder import LOG_FILE, Folder
from namenode.metadata.image import Image, write_label
from tests.namenode.cluster import CHUNK
from tests.namenode.members import MemberCluster

MOMENTS = ("stopped", "killed", "killed in a save", "running")
JOURNAL_FILE = f"{DATABASE_FILE}-journal"
LONG_PATH = "/".join(["", *(letter * 250 for letter in "abcdef")])
"""Its row of the trash's index spills into an overflow page."""


def flip_bit(file, random):
    """Mostly in a byte that is in use, since much of each file is zeros."""
    content = file.read_bytes()
    offset, anywhere = random.randrange(len(content)), random.random() < 0.15
    while not (anywhere or content[offset]):
        offset = random.randrange(len(content))
    write_at(file, offset, bytes([content[offset] ^ 1 << random.randrange(8)]))


def write_at(file, offset, data):
    with open(file, "r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def _half_save(path):
    """Leave the files as a save does that has written its pages, but has not committed."""
    with closing(Folder(path, "ours")) as folder:
        log, db = EditLog.read(folder, "ours"), folder.open_image(may_write=True)
    db.pragma("cache_spill", "on")
    with closing(Image(db)) as image:
        while image.position < log.last:
            image.apply(log[image.position.index + 1])
        write_label(db, image.saved._replace(position=log.last))
        db.cache_flush()
        files = {name: (path / name).read_bytes() for name in (DATABASE_FILE, JOURNAL_FILE)}
    for name, content in files.items():
        assert (path / name).read_bytes() != content
        (path / name).write_bytes(content)


class Campaign:
    """One cluster's history, kept as its folders were at each of the `MOMENTS`."""

    def __init__(self, folder, namenodes):
        self.folder = folder
        self.cluster = cluster = MemberCluster(folder / "home", namenodes)
        cluster.start()
        cluster.run(1)
        for number in range(12):
            cluster.put(f"/in/{number}", 100 + number * CHUNK // 4)
        cluster.put(LONG_PATH)
        cluster.ask(Remove(LONG_PATH))
        cluster.run(1)
        cluster.compare()
        # These are in the log alone.
        cluster.put("/in/late")
        cluster.ask(Remove("/in/0"))
        cluster.ask(Rename("/in/1", "/in/moved"))
        self.truth = self._view()
        self._keep("killed")
        self._keep("running")
        self._keep("killed in a save")
        for name in cluster.namenodes:
            _half_save(self.folder / "killed in a save" / cluster.folder_of(name).name)
        cluster.stop()
        self._keep("stopped")

    def choose_file(self, moment, random):
        if moment == "killed in a save":
            return random.choice([DATABASE_FILE, LOG_FILE, JOURNAL_FILE, JOURNAL_FILE])
        files = [DATABASE_FILE, LOG_FILE, JOURNAL_FILE, "checkpoint"]
        return random.choices(files, weights=[9, 9, 1, 1])[0]

    def flip(self, seed):
        random = Random(seed)
        moment = MOMENTS[seed % len(MOMENTS)]
        file = self.choose_file(moment, random)
        return moment, file, self.judge(moment, file, flip_bit, random)

    def judge(self, moment, file, damage, random):
        """Returns mended, harmless or refused. Any other outcome fails an assertion."""
        cluster = self.cluster
        shutil.rmtree(cluster.home.folder)
        shutil.copytree(self.folder / moment, cluster.home.folder)
        cluster.random = random
        for node in cluster.nodes.values():
            node.restart()
        victim = random.choice(cluster.namenodes)
        folder = cluster.folder_of(victim)
        path = checkpoints_in(folder)[-1] if file == "checkpoint" else folder / file
        try:
            if moment == "running":
                cluster.start()
                cluster.run_until(cluster.is_whole)
                damage(path, random)
                self._check(victim, "/while-running")
                random.choice([cluster.crash, cluster.stop])()
            else:
                damage(path, random)
            cluster.start()
            self._check(victim, "/after-the-start")
            if moment == "running":
                assert "while-running" in cluster.names()
        except Damaged as refusal:
            assert len(cluster.namenodes) == 1 and not list(folder.glob("set-aside-*")), refusal
            check_database(Path(re.search("restore (.*)` goes", str(refusal))[1]), "ours")
            return "refused"
        finally:
            cluster.crash()
            assert not cluster.orders(DeleteReplica)
        return "mended" if list(folder.glob("set-aside-*")) else "harmless"

    def _check(self, victim, new_folder):
        """Whoever is active must be right, and so must the victim when its turn comes."""
        cluster = self.cluster
        self._check_answers()
        cluster.ask(MakeFolder(new_folder, "ann"))
        cluster.compare()
        if cluster.active.name != victim:
            cluster.make_active(victim)
            self._check_answers()
        assert new_folder[1:] in cluster.names()

    def _check_answers(self):
        self._let_nodes_report()
        assert self._view() == self.truth
        if (mode := self.cluster.report().safe_mode) and mode.kind == "starting":
            self._let_nodes_report()  # A read met the damage, and another member took over.
        assert self.cluster.report().safe_mode is None

    def _let_nodes_report(self):
        for _ in range(3):  # They register, report, and fetch any orders.
            for node in self.cluster.nodes.values():
                node.beat()
            self.cluster.tick()
            self.cluster.tick()

    def _view(self):
        cluster = self.cluster
        files = cluster.ask(ListFolder("/in"))
        chunks = [
            (chunk.replica, chunk.size, chunk.digest, len(chunk.holders))
            for file in files
            for chunk in cluster.chunks(file.path)
        ]
        trash = [(entry.number, entry.status) for entry in cluster.ask(ListTrash())]
        return files, chunks, trash, cluster.ask(ReadEvents(0))[:100]

    def _keep(self, moment):
        shutil.copytree(self.cluster.home.folder, self.folder / moment)


def main(flips=1000):
    for namenodes in (3, 1):
        with TemporaryDirectory() as folder:
            campaign, tally = Campaign(Path(folder), namenodes), Counter()
            for seed in range(flips):
                try:
                    tally[campaign.flip(seed)] += 1
                except Exception as error:
                    tally[f"seed {seed}", repr(error)[:200], "FAILED"] += 1
        print(f"{namenodes} NameNodes:", dict(Counter(key[-1] for key in tally.elements())))
        for key, number in sorted(tally.items()):
            print(f"{number:6}  {', '.join(key)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
