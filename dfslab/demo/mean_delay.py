"""Mean arrival delay for each carrier, over flights that have one."""

from collections.abc import Iterable, Iterator

from mrclient import MRJob

CARRIER_COLUMN, ARRIVAL_DELAY_COLUMN = 2, 4
Total = tuple[int, int]


class MeanDelay(MRJob):
    def mapper(self, _: None, line: str) -> Iterator[tuple[str, Total]]:
        fields = line.split(",")
        if fields[ARRIVAL_DELAY_COLUMN] not in ("arr_delay", "NA"):
            yield fields[CARRIER_COLUMN], (int(fields[ARRIVAL_DELAY_COLUMN]), 1)

    def combiner(self, carrier: str, totals: Iterable[Total]) -> Iterator[tuple[str, Total]]:
        # A mean of means would be wrong, so sums and counts travel, and the reducer divides.
        minutes, flights = map(sum, zip(*totals, strict=True))
        yield carrier, (minutes, flights)

    def reducer(self, carrier: str, totals: Iterable[Total]) -> Iterator[tuple[str, float]]:
        minutes, flights = map(sum, zip(*totals, strict=True))
        yield carrier, minutes / flights


if __name__ == "__main__":
    MeanDelay.run()
