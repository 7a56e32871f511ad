"""What the client works out before a job starts: its options, its steps and its files."""
