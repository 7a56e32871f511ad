"""Chunks: which exist, where their replicas are, and where new ones should go."""
