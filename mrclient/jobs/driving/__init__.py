"""Starting a job: as a command, or from a driver program. Tasks never import this."""
