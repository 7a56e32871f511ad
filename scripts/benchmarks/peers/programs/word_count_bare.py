"""INPUT OUTPUT [lengths]: the same mapper with no framework, on one process for each core."""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor


def ones(line):
    for word in line.split():
        yield word, 1


def lengths(line):
    for word in line.split():
        yield word, len(word)


def count_share(share):
    mapper = lengths if sys.argv[3:] else ones
    size, counts = os.path.getsize(sys.argv[1]), {}
    start, end = (size * number // os.cpu_count() for number in (share, share + 1))
    with open(sys.argv[1], "rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        while file.tell() < end:
            block = file.read(min(2**20, end - file.tell()) - 1) + file.readline()
            for line in block.decode().splitlines():
                for word, value in mapper(line):
                    counts[word] = counts.get(word, 0) + value
    return Counter(counts)


if __name__ == "__main__":
    total = Counter()
    with ProcessPoolExecutor() as pool:
        for counts in pool.map(count_share, range(os.cpu_count())):
            total.update(counts)
    with open(sys.argv[2], "w") as output:
        output.writelines(f"{word}\t{count}\n" for word, count in total.items())
