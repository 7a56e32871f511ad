"""Not for importing from here: `dfs env` puts this folder itself on PYTHONPATH."""
