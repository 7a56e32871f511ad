"""Each line is a page, and then the pages that it links to."""

from mrjob.job import MRJob
from mrjob.step import MRStep


class PageRank(MRJob):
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


if __name__ == "__main__":
    PageRank.run()
