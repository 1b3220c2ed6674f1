"""Checks that every relative link in the README, the changelog and the manual leads somewhere."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]

CODE_BLOCK = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
INLINE_LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)")
LINK_DEFINITION = re.compile(r"^\[[^\]]+\]: +(\S+)", re.MULTILINE)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives the page's headings. A repeated heading gets a number."""
    found = set()
    seen = Counter()
    for heading in HEADING.findall(prose(page)):
        text = INLINE_LINK.sub("", heading).lower()
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def broken_links(page):
    text = CODE_SPAN.sub("", prose(page))
    broken = []
    for link in INLINE_LINK.findall(text) + LINK_DEFINITION.findall(text):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        needs_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (needs_heading and unquote(url.fragment) not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# `tree_`, and more\n## Twice\n## Twice\n```\n# A comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n"
        "[a](#top) [b](other.md#tree_-and-more) [c](other.md#twice-1) [d](https://example.org) `x[0](y)`\n"
        "[e](#bottom) [f](other.md#a-comment) ![g](missing.png)\n"
        "[h]: missing.md\n"
    )
    assert broken_links(page) == ["#bottom", "other.md#a-comment", "missing.png", "missing.md"]
