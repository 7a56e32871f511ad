"""The `dfs` command: parsing and printing, and nothing else."""
