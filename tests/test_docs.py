"""The manual's generated page and its links."""

import re
import runpy

from tests.support import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
CODE_BLOCK = re.compile(r"^```.*?^```$", re.S | re.M)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchor that GitHub gives each heading."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(pages):
    """Each link within the repository, as its page, the file that it leads to, and its anchor if it has one."""
    for page in pages:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", prose(page)):
            yield page, (page.parent / path).resolve() if path else page, anchor


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links([*PAGES, ROOT / "CHANGELOG.md"])
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert {target for _, target, _ in links([ROOT / "README.md"])} >= set(ROOT.glob("docs/*.md"))
