"""What an import added, or would add."""

import json
from collections import Counter

from evaldocket.importing.importer import Imported
from evaldocket.importing.preview import Preview
from evaldocket.rubrics.wording import clipped
from evaldocket.views.lines import Page, plural


def draw_imported(page: Page, done: Imported) -> None:
    added, runs = done.added, ", ".join(done.runs)
    if done.said:
        page.say("\n".join(done.said))
    elif done.preview:
        _draw_preview(page, done.formats, done.preview)
    elif added.outputs or added.grades or added.votes or added.rulings or added.steps or added.tags or added.notes:
        counts = f"{plural(added.outputs, 'output')}, {plural(added.grades, 'grade')} and {plural(added.votes, 'vote')}"
        checked = (
            f"Outputs with findings: {done.failing:,}." if done.checked else "With no rubric, nothing was checked."
        )
        others = {"ruling": added.rulings, "shrink step": added.steps, "tag": added.tags, "note": added.notes}
        beside = " and ".join(plural(count, noun) for noun, count in others.items() if count)
        steps = beside and f", with {beside},"
        page.add([(f"Added {counts}{steps} to {runs}." + f" {checked}" * bool(added.outputs), "plain")])
    else:
        page.add([(f"Nothing new: {runs} already has all of {plural(done.records, 'record')}.", "plain")])


def _draw_preview(page: Page, formats: dict[str, str], preview: Preview) -> None:
    page.say("A dry run: nothing was stored.", "strong")
    for name, kind in formats.items():
        page.say(f"{name}: {kind}")
    graded = {
        f"{criterion}, by {grader}": each for criterion, by in preview.grades.items() for grader, each in by.items()
    }
    findings = {"outputs": preview.codes} if preview.codes else {}
    for heading, tallies in (
        ("Runs", preview.runs),
        ("Grades", graded),
        ("Votes, by reviewer", preview.votes),
        ("Findings", findings),
    ):
        if tallies:
            page.heading(heading)
        for name, tally in tallies.items():
            page.say(f"{name}: {_counted(tally)}")
    page.heading("The first record")
    for key, value in (preview.first or {}).items():
        page.say(f"{key}: {clipped(json.dumps(value, ensure_ascii=False), 600)}")


def _counted(tally: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in tally.most_common())
