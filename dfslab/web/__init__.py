"""The `web` process: the dashboard, its metrics, and replays of it. Start at `server.py`."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"
"""The page's own files. They need no build step: the browser gets them as they are."""
INDEX = STATIC / "index.html"
CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css"}


def assets() -> dict[str, Path]:
    found = sorted(file for file in STATIC.rglob("*") if file.suffix in CONTENT_TYPES)
    return {file.relative_to(STATIC).as_posix(): file for file in found}
