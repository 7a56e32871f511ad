"""The shuffle: from the records that mappers emit to each reducer's share of them, in order.

A map task will `sort` its `records` by partition and key, and write each partition as one of the
`runs`. A reduce task will `fetch` its run from every map task and merge them. Both sides spill to
disk, and every sort and merge is stable, so equal keys keep the order in which they were emitted.
"""
