"""Hadoop Streaming: a mapper and a reducer in any language, which read and write lines.

The client turns the `options` into a `plan`. In each task, the `program` runs each `command` as a
`child` process, and `fields` cuts its lines into keys and values.
"""
