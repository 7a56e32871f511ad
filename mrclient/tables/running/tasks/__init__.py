"""What happens in a task of `mapreduce`. Fork servers import this, so importing runs no polars."""
