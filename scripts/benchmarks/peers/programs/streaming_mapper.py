"""The mapper of a Streaming word count, as a course would write it."""

import sys

for line in sys.stdin:
    for word in line.strip().split():
        print(f"{word}\t1")
