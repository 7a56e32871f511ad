"""Replicas as bytes: their checksums, their files, and how they are sent and read."""
