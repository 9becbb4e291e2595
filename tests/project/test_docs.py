"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: punctuation is dropped, and a repeated heading is numbered."""
    parsed, seen = tokens(page), Counter()
    for opening, heading in pairwise(parsed):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            name = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def links(page):
    for token in tokens(page):
        for part in token.children or ():
            if link := part.attrGet("href") or part.attrGet("src"):
                yield link


def is_broken(page, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return False
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return True
    return bool(url.fragment) and target.suffix == ".md" and unquote(url.fragment) not in anchors(target)


def broken_links(page):
    return [link for link in links(page) if is_broken(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_image_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `log`'s size\n## Keys\n## Keys\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n"
        "[a](other.md#the-logs-size) [b](other.md#keys-1) [c](#top) [d](https://example.org) `[e](code.md)`\n"
        "[f](gone.md) ![g](gone.png) [h](other.md#comment) [i](other.md#keys-2)\n\n"
        "| In a table |\n|---|\n| [j](#bottom) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "other.md#comment", "other.md#keys-2", "#bottom"]
