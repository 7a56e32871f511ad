"""Keys and values in the order of their JSON text."""

from mrjob.job import MRJob


class SortedValues(MRJob):
    SORT_VALUES = True

    def mapper(self, _, line):
        year, _, degrees = line.split()
        yield int(year) - 1990, int(degrees)

    def reducer(self, year, degrees):
        yield year, list(degrees)


if __name__ == "__main__":
    SortedValues.run()
