"""Total order: each reducer gets one range of the keys, so the parts are sorted end to end.

Keys come from user code, so only tasks can find the ranges. The `schedule` puts a sampling step in
front of a step that asks for them. Its maps run the step's own mapper on a `sample` of the input,
and its one reducer chooses the `cuts`. Every map of the step itself then reads those same cuts.
"""
