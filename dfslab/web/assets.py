"""The page's own files. They need no build step: the browser gets them as they are."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"
INDEX = STATIC / "index.html"
CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css"}


def assets() -> dict[str, Path]:
    found = sorted(file for file in STATIC.rglob("*") if file.suffix in CONTENT_TYPES)
    return {file.relative_to(STATIC).as_posix(): file for file in found}
