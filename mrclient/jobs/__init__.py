"""Jobs written as Python generators, with mrjob's API and semantics.

Users meet `job`, `step`, `protocol` and `compat`. `generator` makes a program for the engine out
of such a job, with `preparing` for the client's part and `running` for the task's.
`driving` starts it.
"""
