"""Copying whole files and folders: into the DFS, out of it, and within it."""
