"""Replicas on one disk: receiving, serving, checking, copying and deleting them."""
