"""Running a job on Spark: the engine's own tasks, which Spark places, retries and shuffles between.

The `runner` plans each step as a cluster would, and runs each `task` as one partition of an RDD.
What a task writes stays in Spark as `blocks`. So does input that only `hadoop`'s file systems can
read. The `session` starts Spark, and keeps Java's faults brief.

PySpark is an extra, so it is imported only inside the functions that use it.
"""
