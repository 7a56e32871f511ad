"""Submitting a job: the client's side, from a program and its options to published output.

`runner` is the way in. It picks where the tasks run: on the `cluster`, `inline` or in `local`
processes. Each of those finds the job's `inputs`, reports `progress`, and has the `committer`
publish any output that the cluster does not. `history` is for jobs that were submitted earlier.
"""
