"""A job's input: cutting it into splits, and reading the lines of each."""
