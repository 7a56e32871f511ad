"""The scheduler: it turns a job's steps into tasks, and runs each beside its data.

It never sees user code or file bytes, and stores nothing itself. Start reading at `core.py`.
"""
