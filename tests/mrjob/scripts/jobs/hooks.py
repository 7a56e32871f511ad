"""Init and final hooks that yield or do not, and counters."""

from mrjob.job import MRJob


class Hooks(MRJob):
    def mapper_init(self):
        self.lines = 0

    def mapper(self, _, line):
        self.lines += 1
        self.increment_counter("lines, all", "blank" if not line else "full")
        self.set_status("reading")

    def mapper_final(self):
        yield "lines", self.lines

    def combiner_init(self):
        self.total = 0

    def combiner(self, key, counts):
        self.total += sum(counts)

    def combiner_final(self):
        yield "lines", self.total

    def reducer_init(self):
        yield "fresh", not hasattr(self, "lines")

    def reducer_final(self):
        return [("task", bool(self.is_task()))]

    def reducer(self, key, counts):
        yield key, sum(counts)


if __name__ == "__main__":
    Hooks.run()
