"""`hadoop`, `hdfs` and `mapred`: Hadoop's words, output and exit codes on top of our client."""

HADOOP_VERSION = "3.4.2"
"""The release whose shell we follow. Programs such as mrjob choose their options by it."""
