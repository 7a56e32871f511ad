"""A cluster in a Jupyter notebook: `dfslab.cluster()`, and pictures that show inline."""
