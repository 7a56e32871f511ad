"""Four jobs as a course writes them for mrjob. minidfs runs them, and Spark their functions."""

from mrjob.job import MRJob
from mrjob.step import MRStep


class PageRank(MRJob):
    """Each line is a page, and then the pages that it links to."""

    def read_page(self, _, line):
        page, *links = line.split()
        yield from self.share_rank(page, (1.0, links))

    def share_rank(self, page, state):
        rank, links = state
        yield page, ("links", links)
        for link in links:
            yield link, ("rank", rank / len(links))

    def sum_shares(self, page, values):
        links, total = [], 0.0
        for kind, value in values:
            if kind == "links":
                links = value
            else:
                total += value
        yield page, (0.15 + 0.85 * total, links)

    def steps(self):
        mappers = [self.read_page, *[self.share_rank] * 4]
        return [MRStep(mapper=mapper, reducer=self.sum_shares) for mapper in mappers]


class Join(MRJob):
    """What each customer has spent. Customers have three fields, and orders five."""

    def mapper(self, _, line):
        fields = line.split(",")
        if len(fields) == 3:
            yield fields[0], ("customer", fields[1], fields[2])
        else:
            yield fields[1], ("order", fields[0], float(fields[3]))

    def reducer(self, customer, rows):
        name, city, amounts = None, None, []
        for row in rows:
            if row[0] == "customer":
                _, name, city = row
            else:
                amounts.append(row[2])
        yield customer, (name, city, len(amounts), sum(amounts))


class InvertedIndex(MRJob):
    """Each line is a document's name, and then its words."""

    def mapper(self, _, line):
        document, *words = line.split()
        for word in words:
            yield word, document

    def reducer(self, word, documents):
        yield word, sorted(set(documents))


class MeanByKey(MRJob):
    """The mean amount of the orders for each product."""

    def mapper(self, _, line):
        fields = line.split(",")
        yield fields[2], float(fields[3])

    def reducer(self, product, amounts):
        amounts = list(amounts)
        yield product, sum(amounts) / len(amounts)
