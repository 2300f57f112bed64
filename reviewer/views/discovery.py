"""Weak slices that were found, each as a filter."""

import re
import shlex

from evaldocket.calibrating.discovery import GRADER, LABELS, Discovery, Trouble
from evaldocket.measure.learning.search import FAMILIES
from evaldocket.views.figures import in_words
from evaldocket.views.lines import Page, plural


def draw_discovery(page: Page, discovery: Discovery) -> None:
    if not discovery.searched:
        page.say(f"Run {discovery.run} has no finding, grade or pass-or-fail question to search by.")
    for trouble, found in discovery.searched:
        if trouble.code and not found:
            continue
        heading, deed = _words(trouble)
        page.heading(heading)
        for each in found:
            remark = "   (a word in the case)" * bool(each.filter.values(None))
            page.add([(str(each.filter), "key"), (remark, "dim")], str(each.filter))  # Unwrapped, to be copied.
            page.say(f"  {in_words(each.rate)} of {each.n:,} {deed}, against {in_words(each.rest)} of the rest.")
        if not found:
            page.say(_why_none(trouble), "dim")
    if first := next((found[0] for _, found in discovery.searched if found), None):
        page.add([])
        page.say("Each was found in one half of the families, and its figures are from the other half.", "dim")
        page.add(
            [(f"To read its cases: evaldocket review --screen cases --filter {_for_a_shell(str(first.filter))}", "dim")]
        )


def _words(trouble: Trouble) -> tuple[str, str]:
    if trouble.about == GRADER:
        return f"Where {trouble.grader} errs on {trouble.criterion}", "are graded wrongly"
    if trouble.about == LABELS:
        return f"Where people fail outputs on {trouble.criterion}", "fail"
    if trouble.code:
        return f"Where outputs have {trouble.code}", "have it"
    return "Where outputs fail a check", "have a finding"


def _why_none(trouble: Trouble) -> str:
    size = f"{plural(len(trouble.ids), 'sampled output')} of {trouble.families:,} families"
    if trouble.families < 4 * FAMILIES:
        more = " Label more in the queue's order." * bool(trouble.criterion)
        return f"Too few to search: {size}, where it takes about {4 * FAMILIES} families.{more}"
    return f"No slice was confirmed in {size}. A small one could still be there."


def _for_a_shell(text: str) -> str:
    """CEL has both kinds of quote, and reads better with the double ones escaped than as `shlex` would put it."""
    return shlex.quote(text) if "'" not in text or "!" in text else '"' + re.sub(r'(["$`\\])', r"\\\1", text) + '"'
