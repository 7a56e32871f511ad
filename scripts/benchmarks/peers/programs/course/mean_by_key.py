"""The mean amount of the orders for each product."""

from mrjob.job import MRJob


class MeanByKey(MRJob):
    def mapper(self, _, line):
        fields = line.split(",")
        yield fields[2], float(fields[3])

    def reducer(self, product, amounts):
        amounts = list(amounts)
        yield product, sum(amounts) / len(amounts)


if __name__ == "__main__":
    MeanByKey.run()
