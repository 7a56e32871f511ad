"""`hadoop fs` and `hdfs dfs`. `shell` has the table of commands."""
