"""`dfs://` URLs for pandas, Dask and all else that opens files through fsspec."""
