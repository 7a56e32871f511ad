"""What the page shows, read from a `ClusterSource`: a live cluster, or the simulator's cores."""
