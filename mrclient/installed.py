"""What a task can import without the job bringing it along."""

INSTALLED_EVERYWHERE = frozenset({"chunkserver", "dfslab", "dfswire", "mrclient", "mrjob"})
"""In a checkout, ours lie outside Python's own folders, as the user's modules do, and so need
naming. `mrjob` is answered by `compat`. `scheduler` is left out: a user may have one of their own.
"""
