"""The job engine: what happens inside one map or reduce task, on a cluster or inline.

`splits` divides the input among map tasks. `task` runs one of them: the job's `program` computes
on its `pieces`, usually read as `lines`, and `shuffle` carries the result from mappers to reducers.
`ranges` puts the reducers in order, for a step that asks for that.
"""
