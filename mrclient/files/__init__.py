"""The file system client. Start reading at `filesystem.py`."""
