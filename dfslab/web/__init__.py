"""The `web` process: the dashboard, its metrics, and replays of it. Start at `server.py`."""
