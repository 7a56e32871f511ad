"""Helping someone understand a job: `trace` shows its stages, and `check` tests its assumptions.

Both take an `excerpt` of the input and run a `rehearsal` on it, with the engine of any other job.
"""
