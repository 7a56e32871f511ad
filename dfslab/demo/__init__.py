"""`dfs demo`: real data on a temporary cluster, and a job that runs where the data lies."""
