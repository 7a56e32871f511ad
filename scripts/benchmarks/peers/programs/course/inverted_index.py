"""Each line is a document's name, and then its words."""

from mrjob.job import MRJob


class InvertedIndex(MRJob):
    def mapper(self, _, line):
        document, *words = line.split()
        for word in words:
            yield word, document

    def reducer(self, word, documents):
        yield word, sorted(set(documents))


if __name__ == "__main__":
    InvertedIndex.run()
