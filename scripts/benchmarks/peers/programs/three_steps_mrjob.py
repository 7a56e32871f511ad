"""For each initial, the three commonest words and what most often follows them, for mrjob."""

import re
from itertools import pairwise

from mrjob.job import MRJob
from mrjob.step import MRStep


class NextWords(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.find_pairs, combiner=self.add, reducer=self.add),
            MRStep(mapper=self.by_first_word, reducer=self.commonest_follower),
            MRStep(reducer=self.top_three),
        ]

    def find_pairs(self, _, line):
        words = re.findall(r"[a-z']+", line.lower())
        for pair in pairwise(words):
            yield pair, 1

    def add(self, pair, counts):
        yield pair, sum(counts)

    def by_first_word(self, pair, count):
        yield pair[0], (count, pair[1])

    def commonest_follower(self, word, followers):
        followers = list(followers)
        yield word[0], (sum(count for count, _ in followers), word, max(followers)[1])

    def top_three(self, _, words):
        for count, word, follower in sorted(words, reverse=True)[:3]:
            yield word, (count, follower)


if __name__ == "__main__":
    NextWords.run()
