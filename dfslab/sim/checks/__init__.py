"""Judging a run by what is on the disks and what users were told, not by the cores' word."""
