"""What the page shows, read from a `Source`: a live cluster, or the simulator's cores."""
