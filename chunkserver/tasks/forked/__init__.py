"""What runs outside the chunkserver's own process: a fork server, its guards, and their workers."""
