"""What `improve` tried, and what came of it."""

import shlex

from evaldocket.campaign.improving.improver import Improved
from evaldocket.rubrics.inert import one_line
from evaldocket.views.figures import change_in_words
from evaldocket.views.lines import Page, fit, plural


def draw_improved(page: Page, done: Improved) -> None:
    page.heading(f"{done.old} on {done.criterion}")
    page.say(
        f"It gets {done.mistakes:,} of {plural(done.train, 'labelled case')} of train wrong, or does not decide them."
    )
    page.say(f"{plural(done.calls, 'call')} made, of a budget of {done.budget:,}.", "dim")
    if done.tried:
        page.heading(f"Versions tried on {plural(done.dev, 'case')} of dev")
    for each in done.tried:
        tally = f"{each['fixed']:>4} fixed {each['broken']:>4} broken  {each['change']}"
        page.add(
            [(fit(each["grader"], len(done.old) + 1) + tally, "strong" if each["grader"] == done.new else "plain")]
        )
    if done.dropped:
        page.say(f"{plural(done.dropped, 'version')} mended no other mistake of train, and went no further.", "dim")
    page.add([])
    if done.new == done.old:
        page.say(f"No gain shown: no version did better on dev. {done.out} holds the grader as it was.", "warning")
        return
    change = f"{done.new} is right on {change_in_words(done.difference)} more of dev"
    if done.gain_shown:
        page.say(f"A gain on dev: {change}.", "good")
    else:
        page.say(f"No gain shown: {change}, which could be luck.", "warning")
    for name, cases in (("Fixed", done.fixed), ("Broken", done.broken)):
        page.say(f"{name}: {one_line(', '.join(cases), 400) or 'none'}")
    page.heading("The prompt's change")
    for line in done.diff:
        page.say(line, {"+": "good", "-": "mark"}.get(line[0], "dim"))
    page.add([])
    page.say(f"Wrote {done.out}. The holdout was not touched. When you have done with dev, score it once:")
    for file in (done.old_file, done.out):
        command = ["grade", "--rubric", done.rubric, "--grader", file, "--criterion", done.criterion]
        page.add([(f"  evaldocket {shlex.join(command)}", "key")])
    page.add([(f"  evaldocket {shlex.join(['bridge', done.old, done.new])} --filter split:holdout", "key")])
