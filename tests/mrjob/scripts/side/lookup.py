"""Side files, modules, and options, of which two have the names of minidfs's own."""

from pathlib import Path

from mrjob.job import MRJob
from shared import Base


class Lookup(Base):
    FILES = ["shared.py", "tables/stop.txt#ignored.txt"]
    DIRS = ["tables"]

    def configure_args(self):
        super().configure_args()
        self.add_file_arg("--names")
        self.add_passthru_arg("--reducers", default="many")
        self.add_passthru_arg("-k", dest="maps", type=float, default=0.5)

    def mapper_init(self):
        assert isinstance(self, MRJob)
        assert Path("tables/stop.txt").read_text() == Path("ignored.txt").read_text()
        self.ignored = Path("ignored.txt").read_text().split()
        self.names = dict(
            line.split() for line in Path(self.options.names).read_text().splitlines()
        )

    def mapper(self, _, line):
        for word in line.split():
            if word not in self.ignored:
                yield self.names.get(word, word), self.options.maps
        yield [self.options.reducers, Path("extra.txt").read_text()], 1


if __name__ == "__main__":
    Lookup.run()
