"""Each year's months meet in one reducer, latest first."""

from mrjob.job import MRJob
from mrjob.protocol import RawProtocol


class ByYear(MRJob):
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = RawProtocol
    PARTITIONER = "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"
    JOBCONF = {
        "mapreduce.job.reduces": 2,
        "mapreduce.map.output.key.field.separator": "-",
        "mapreduce.partition.keypartitioner.options": "-k1,1",
        "mapreduce.job.output.key.comparator.class": "KeyFieldBasedComparator",
        "mapreduce.partition.keycomparator.options": "-k2,2nr",
    }

    def mapper(self, _, line):
        year, month, degrees = line.split()
        yield f"{year}-{month}", degrees

    def reducer(self, month, degrees):
        yield month, ",".join(degrees)


if __name__ == "__main__":
    ByYear.run()
