"""Hadoop Streaming: a mapper and a reducer in any language, which read and write lines.

The client turns the `options` into a `plan` and gathers the `files` to ship. In each task, the
`program` sets the user's commands `running`.
"""
