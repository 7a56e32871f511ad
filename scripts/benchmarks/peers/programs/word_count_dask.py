"""INPUT OUTPUT: the same mapper on a Dask bag, with one process for each core."""

import sys

import dask.bag


def mapper(line):
    for word in line.split():
        yield word, 1


def add_pair(total, pair):
    return total + pair[1]


if __name__ == "__main__":
    pairs = dask.bag.read_text(sys.argv[1], blocksize="32MiB").map(mapper).flatten()
    totals = pairs.foldby(0, add_pair, initial=0, combine=int.__add__, combine_initial=0)
    with open(sys.argv[2], "w") as output:
        for word, count in totals.compute(scheduler="processes", chunksize=1):
            output.write(f"{word}\t{count}\n")
