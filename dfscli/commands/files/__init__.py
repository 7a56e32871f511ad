"""The file commands."""
