"""Reading tables, so that the answer never depends on how a file is cut."""
