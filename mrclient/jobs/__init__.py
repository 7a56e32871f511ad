"""Jobs written as Python generators, with mrjob's API and semantics.

Users meet `job`, `step` and `protocol`. `script` finds the job in a file, `program` makes a program
for the engine out of it, and `launch` hands that to `submit`. `task` is what runs in each task.
"""
