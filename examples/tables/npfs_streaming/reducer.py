#!/usr/bin/env python3
"""Count each feature's picks, and judge them. The arguments are n, k, K and alpha."""

import sys
from fractions import Fraction
from itertools import accumulate, groupby
from math import comb

samples, pick, features = map(int, sys.argv[1:4])
chance, alpha = Fraction(pick, features), Fraction(sys.argv[4])
at_most = accumulate(
    comb(samples, picks) * chance**picks * (1 - chance) ** (samples - picks)
    for picks in range(samples + 1)
)
critical = next(picks for picks, share in enumerate(at_most) if share >= 1 - alpha)

for name, lines in groupby((line.split("\t") for line in sys.stdin), key=lambda fields: fields[0]):
    picks = sum(int(count) for _, count in lines)
    print(name, picks, "relevant" if picks > critical else "chance", sep="\t")
