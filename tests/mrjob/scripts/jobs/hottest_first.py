"""A secondary sort by number, which leans on the partitioner that SORT_VALUES brings."""

from mrjob.job import MRJob


class HottestFirst(MRJob):
    SORT_VALUES = True
    JOBCONF = {
        "mapred.output.key.comparator.class": "org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",  # noqa: E501
        "mapred.text.key.comparator.options": "-k1,1n -k2,2nr",
        "stream.map.output.field.separator": "\t",
    }

    def mapper(self, _, line):
        year, _, degrees = line.split()
        yield int(year) - 1990, int(degrees)

    def combiner(self, year, degrees):
        yield year, next(degrees)
        yield year, min(degrees, default=0)

    def reducer(self, year, degrees):
        yield year, list(degrees)


if __name__ == "__main__":
    HottestFirst.run()
