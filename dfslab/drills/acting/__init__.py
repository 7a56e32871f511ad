"""Carrying out a drill's steps on a running cluster."""
