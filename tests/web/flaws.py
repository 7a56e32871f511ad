"""A script for `page.evaluate`, which lists what would spoil the page on a projector."""

from pathlib import Path

FLAWS = Path(__file__).with_suffix(".js").read_text("utf-8")
