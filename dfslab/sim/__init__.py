"""The real cores of the daemons and the client, on a modelled cluster in virtual time.

Start at `run.py`. All chance comes from the seed and all time from one `Timeline`, so a run can be
repeated exactly.
"""
