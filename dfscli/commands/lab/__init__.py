"""Asking a cluster why, and breaking one on purpose."""
