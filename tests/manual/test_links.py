"""What the manual says about the source is so: its files exist, and hold what it names."""

import ast
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
DRILLS = sorted(CHECKOUT.glob("dfslab/drills/shipped/*.toml"))
PACKAGES = "chunkserver|dfscli|dfslab|dfswire|mrclient|namenode|scheduler|tests"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_in_the_manual_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\]]*`(?!\])", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_source_file_that_a_page_or_a_drill_names_exists():
    pattern = rf"(?<![\w/])(?:{PACKAGES})/[\w/]+\.py"
    named = {name for page in PAGES + DRILLS for name in re.findall(pattern, page.read_text())}
    assert named and [name for name in named if not (CHECKOUT / name).exists()] == []


def test_each_stop_of_the_tour_defines_what_the_reader_is_sent_to():
    rows = re.findall(r"^\| \d.*", (CHECKOUT / "docs/tour.md").read_text(), re.MULTILINE)
    assert rows
    for row in rows:
        file, names = re.match(r"\| \d+ \| \[(.+)\]\(\.\./\1\) \| (`.+?`) \|", row).groups()
        nodes = ast.walk(ast.parse((CHECKOUT / file).read_text()))
        kinds = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
        defined = {node.name for node in nodes if isinstance(node, kinds)}
        assert set(re.findall(r"`(.+?)`", names)) <= defined, file
