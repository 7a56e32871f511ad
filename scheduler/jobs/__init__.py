"""What the scheduler knows of a running job: its step, its tasks and their attempts."""
