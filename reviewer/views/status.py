"""What a store holds."""

from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.views.case import resting_on
from evaldocket.views.lines import Page, plural


def draw_status(page: Page, counted: dict[str, Json]) -> None:
    page.say(f"{plural(counted['outputs'], 'output')} and {plural(counted['votes'], 'vote')}.", "strong")
    if labels := sum(counted["labels"].values()):
        page.say(f"{plural(labels, 'label')}, on criteria and findings: {resting_on(counted['labels'])}.")
    if counted["disputes"]:
        page.say(f"{plural(counted['disputes'], 'dispute')} to settle.")
    for unfinished in counted["unfinished"]:
        page.say(unfinished, "warning")
    page.heading("Runs, the newest first")
    for run in counted["runs"]:
        checked = f"checked with {run['rubric']}" if run["rubric"] else "not checked"
        page.say(f"{run['outputs']:>9,}  {run['name']}, {checked}{', closed' * run['closed']}")
    if counted["codes"]:
        page.heading("Outputs with a finding")
    for code, count in counted["codes"].items():
        page.say(f"{count:>9,}  {code}")
    if counted["splits"]:
        page.heading("Outputs in each split")
    for name, count in counted["splits"].items():
        page.say(f"{count:>9,}  {name}")
    draw_tags(page, counted["tags"])
    for criterion, graders in counted["grades"].items():
        for grader, verdicts in graders.items():
            page.heading(f"{criterion}, as graded by {grader}")
            for verdict, count in verdicts.items():
                page.say(f"{count:>9,}  {verdict}")


def draw_tags(page: Page, tags: dict[str, int]) -> None:
    if tags:
        page.heading("Outputs with each tag")
    for tag, count in tags.items():
        page.say(f"{count:>9,}  {tag}", link=str(Filter().plus("tag", tag)))
