"""Reading tables, so that the answer never depends on how a file is cut.

For a `datastore`, `opening` makes a `source`, which is `parquet` or a `text_source`. For text,
`layout` finds the records and `blocks` reads them, in the syntax of `jsonl`, or of `delimited` with
its `odd_rows`. `column_types` then chooses each column's type by the `kinds` of its cells, such as
`numbers` and `dates`. `partitions` adds the columns that folders give.
"""
