import re
import runpy
import subprocess
import sys

from tests.support import ROOT


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def run_examples(page, folder):
    """Run a page's shell blocks in order, in one shell. `hold` and `escalate` are results, not failures."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.S | re.M)
    command = f'evaldocket() {{ "{sys.executable}" -P -m reviewer "$@" || [ $? -gt 2 ]; }}'
    done = subprocess.run(["sh", "-ec", "\n".join([command, *blocks])], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_walk_through_finds_the_weak_slice_and_mends_it(tmp_path):
    printed = run_examples("docs/calibration.md", tmp_path)
    assert re.search(r"Weak slices.*\nlocale:ja-JP", printed)
    assert re.findall(r"([1-9]\d*) fixed\n +0 broken", printed)


def test_the_gates_page_ends_in_an_alert(tmp_path):
    assert "HOLD: next against simulated-assistant" in run_examples("docs/gate.md", tmp_path)
    assert (tmp_path / "alert.md").read_text().startswith("## Hold")
