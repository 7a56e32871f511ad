"""Replays: the dashboard's own frames and answers, saved with its own code as one page."""
