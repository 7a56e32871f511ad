"""The NameNode: it knows which chunks make each file and where their replicas lie.

File bytes never pass through it. Start reading at `core.py`.
"""
