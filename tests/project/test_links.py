"""The manual's links, and the code's references to it, lead somewhere."""

import re

from support import TOP

PAGES = [TOP / "README.md", *TOP.glob("docs/*.md")]


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)}


def test_each_link_has_its_page_and_heading_and_each_page_a_link():
    reached = {PAGES[0]}
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / name).resolve() if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, name)
            reached.add(target)
    assert reached >= set(TOP.glob("docs/*"))


def test_each_page_that_the_code_names_exists():
    files = [path for top in ("fs", "tools", "tests") for path in (TOP / top).rglob("*")
             if path.suffix in (".c", ".h", ".py", ".mk", ".sh")]
    named = {name for path in files for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named and [name for name in named if not (TOP / name).exists()] == []
