"""Keeping each chunk at the right number of good replicas, on the right racks."""
