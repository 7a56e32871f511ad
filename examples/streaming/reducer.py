#!/usr/bin/env python3
"""The other half of mapper.py. Its input is sorted, so all the lines of one word come together."""

import sys
from itertools import groupby

pairs = (line.split("\t") for line in sys.stdin)
for word, group in groupby(pairs, key=lambda pair: pair[0]):
    print(word, sum(int(count) for _, count in group), sep="\t")
