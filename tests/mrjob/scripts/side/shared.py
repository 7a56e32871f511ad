from mrjob.job import MRJob


class Base(MRJob):
    def reducer(self, key, values):
        yield key, sum(values)
