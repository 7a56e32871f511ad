"""Tables whose records are lines: CSV, JSON Lines and plain text."""
