"""What happens inside a task of a generator job: calling its hooks, and encoding their pairs."""
