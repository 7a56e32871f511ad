"""The job engine: what happens inside one map or reduce task, on a cluster or inline.

`input` divides the files among map tasks, and reads each one's share. `task` runs one task: the
job's `program` computes, and `shuffle` carries the result from mappers to reducers.
`total_order` puts the reducers in order, for a step that asks for that.
"""
