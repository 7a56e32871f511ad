"""Trying a cluster out, asking it why, and breaking it on purpose."""
