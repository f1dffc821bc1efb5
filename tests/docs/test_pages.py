import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def links(page):
    """Each link's file and anchor."""
    for target in re.findall(r"\]\((?!https?:)(.+?)\)", page.read_text("utf-8")):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in MANUAL} <= {path for path, _ in links(ROOT / "README.md")}


def test_the_map_of_the_code_names_every_folder_and_only_real_files():
    named = set(re.findall(r"`([\w/.]+)`", (ROOT / "docs/code.md").read_text("utf-8")))
    package = ROOT / "streamda"
    assert {path.parent.name for path in package.glob("*/__init__.py")} <= named
    for path in (name for name in named if "/" in name):
        assert (package / path).exists() or (ROOT / path).exists(), path
