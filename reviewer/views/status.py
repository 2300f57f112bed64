"""What a store holds."""

from reviewer.views.lines import Page, plural
from rubrics.values import Json


def draw_status(page: Page, counted: dict[str, Json]) -> None:
    page.say(f"{plural(counted['outputs'], 'output')} and {plural(counted['votes'], 'vote')}.", "strong")
    for unfinished in counted["unfinished"]:
        page.say(unfinished, "warning")
    page.heading("Runs, the newest first")
    for run in counted["runs"]:
        checked = f"checked with {run['rubric']}" if run["rubric"] else "not checked"
        page.say(f"{run['outputs']:>9,}  {run['name']}, {checked}")
    if counted["codes"]:
        page.heading("Outputs with a finding")
    for code, count in counted["codes"].items():
        page.say(f"{count:>9,}  {code}")
    for criterion, graders in counted["grades"].items():
        for grader, verdicts in graders.items():
            page.heading(f"{criterion}, as graded by {grader}")
            for verdict, count in verdicts.items():
                page.say(f"{count:>9,}  {verdict}")
