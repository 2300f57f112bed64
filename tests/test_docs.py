import re
import runpy

from tests.support import ROOT


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"


def test_every_link_leads_to_a_file():
    links = [
        (page, target)
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    ]
    assert [f"{page.name}: {target}" for page, target in links if not (page.parent / target).exists()] == []
    reached = {(page.parent / target).resolve() for page, target in links}
    assert reached >= set(ROOT.glob("docs/*.md")), "no link leads to a page"
