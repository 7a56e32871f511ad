"""How `mapreduce` runs.

In the client, `sources` finds a job's input and `launching` runs it. The output becomes one of the
`results`, or goes through `publishing`. Around all of that, `speculation` starts again if the table
was not what its head suggested. `tasks` is the other side.
"""
