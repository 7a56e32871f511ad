"""The reducer of a Streaming word count, as a course would write it."""

import sys

current, total = None, 0
for line in sys.stdin:
    word, count = line.strip().split("\t")
    if word != current:
        if current is not None:
            print(f"{current}\t{total}")
        current, total = word, 0
    total += int(count)
if current is not None:
    print(f"{current}\t{total}")
