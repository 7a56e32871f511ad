"""What happens in a task of `mapreduce`."""
