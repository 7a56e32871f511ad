"""Tall tables: polars' operations, on tables too big for memory.

A `table` and its `column`s only write down a `plan`. `gathering` divides the plan into passes over
the data, `running` makes each pass a mapreduce job, and `work` is what that job's tasks do.
"""
