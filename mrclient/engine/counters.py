"""The counters that every job keeps, beside any of its own."""

from dfswire.messages.tasks import Counters

GROUP = "minidfs"

MAP_INPUT_RECORDS = "map input records"
MAP_INPUT_BYTES = "map input bytes"
MAP_OUTPUT_RECORDS = "map output records"
COMBINE_INPUT_RECORDS = "combine input records"
COMBINE_OUTPUT_RECORDS = "combine output records"
SHUFFLE_BYTES = "shuffle bytes"
CROSS_RACK_BYTES = "bytes read across racks"
SPILLS = "spills"
REDUCE_INPUT_GROUPS = "reduce input groups"
REDUCE_INPUT_RECORDS = "reduce input records"
OUTPUT_RECORDS = "output records"
SAMPLED_RECORDS = "records sampled for key ranges"


def add_counters(*parts: Counters) -> Counters:
    """The sum of the parts, which are left as they were."""
    total: Counters = {}
    for part in parts:
        for group, amounts in part.items():
            sums = total.setdefault(group, {})
            for name, amount in amounts.items():
                sums[name] = sums.get(name, 0) + amount
    return total
