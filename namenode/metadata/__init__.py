"""All that must outlive a restart: an SQLite database, and the log of the edits to it."""
