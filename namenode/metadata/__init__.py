"""The SQLite database that holds all that must outlive a restart."""
