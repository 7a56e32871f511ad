"""Passes over the data, as mapreduce jobs."""
