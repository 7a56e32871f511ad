"""The NameNode: it knows which chunks make each file and where their replicas lie.

File bytes never pass through it. Start reading at `core.py`, which joins the folders. Each of them
imports only those below it:

    namespace   files and folders, writes, the trash, jobs' output
    reports     heartbeats, chunk reports, safe mode
    repair      copying, trimming, balancing, decommissioning
    chunks      which chunks exist, where their replicas are, where new ones should go
    nodes       who is alive, and the orders that wait for each
    metadata    the SQLite database
"""
