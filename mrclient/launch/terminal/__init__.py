"""A job as a command: its options, its progress and its summary."""
