"""The laboratory: a whole cluster on one machine, and ways to watch it and break it."""
