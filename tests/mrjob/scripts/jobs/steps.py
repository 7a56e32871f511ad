"""Several steps, tuple keys, None as a key, and what JSON does to them."""

import mrjob
from mrjob.job import MRJob, MRStep


class Steps(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.by_length, combiner=self.add, reducer=self.add),
            MRStep(mapper=self.regroup, reducer=self.collect),
            MRStep(reducer=self.largest),
            MRStep(mapper=self.describe),
        ]

    def by_length(self, _, line):
        for word in line.split():
            yield (len(word), word), 1

    def add(self, key, counts):
        assert isinstance(key, list)
        yield key, sum(counts)

    def regroup(self, key, count):
        yield key[0], count

    def collect(self, length, counts):
        yield None, (sum(counts), length)

    def largest(self, _, pairs):
        yield "most", dict([max(pairs)])

    def describe(self, key, table):
        yield key, list(table.items())
        yield "version", mrjob.__version__


if __name__ == "__main__":
    Steps.run()
