"""Replicas on one disk: receiving, serving, checking and deleting them."""
