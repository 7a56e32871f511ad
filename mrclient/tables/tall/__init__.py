"""Tall tables: polars' operations, on tables too big for memory.

A `table` only writes down a plan: a graph of `nodes`, which are `steps` and `barriers` that hold
`formulas`. `rounds` divides the plan into `passes` over the data, each a mapreduce job. Its tasks
apply the steps to each batch, and give the rows to one of the `sinks` or `summaries`.
"""
