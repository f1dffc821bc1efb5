"""manual.py FOLDER: write the manual as web pages, for Prometheus to serve and alerts to link."""

import re
import shutil
import sys
from pathlib import Path

from markdown_it import MarkdownIt

DOCS = Path(__file__).parents[1] / "docs"
HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>streamda: {name}</title>
<style>
body {{ font: 1rem/1.5 system-ui; max-width: 50rem; margin: auto; padding: 0 1rem 80vh }}
pre, table {{ display: block; overflow-x: auto }}
th, td {{ padding: .25rem 1rem .25rem 0; text-align: left; vertical-align: top }}
img {{ max-width: 100% }}
</style>
"""


def render(page: Path) -> str:
    """A page as HTML, whose headings have the anchors that GitHub gives them."""
    markdown = MarkdownIt().enable("table")
    # A link to a file outside the manual would lead nowhere, so only its text is kept.
    text = re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", page.read_text("utf-8"))
    tokens = markdown.parse(re.sub(r"(\]\([\w-]+)\.md", r"\1.html", text))
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[number + 1].content
            token.attrs["id"] = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return HEAD.format(name=page.stem) + markdown.renderer.render(tokens, markdown.options, {})


(folder,) = map(Path, sys.argv[1:])
shutil.copytree(DOCS / "images", folder / "images", dirs_exist_ok=True)
for page in DOCS.glob("*.md"):
    (folder / f"{page.stem}.html").write_text(render(page), "utf-8")
