"""A scorecard and its graders' agreement as a page, with no script."""

import time
from collections.abc import Sequence
from pathlib import Path

from evaldocket.calibrating.agreement import led_by, measure_agreement
from evaldocket.desk.files import writing
from evaldocket.desk.setting import Desk
from evaldocket.scoring.scorecard import Scorecard
from evaldocket.views import agreement, figures, report, scores, usage
from evaldocket.views.case import resting_on
from evaldocket.views.holdout import holdout_in_words
from evaldocket.views.lines import plural
from evaldocket.web import pages, plots


def write_web_page(desk: Desk, card: Scorecard, by: Sequence[str], path: Path) -> None:
    page = pages.rendered(
        "report.html",
        **{each.__name__: each for each in (led_by, resting_on, holdout_in_words, plural)},
        **{each.__name__.rpartition(".")[2]: each for each in (agreement, figures, plots, report, scores, usage)},
        card=card,
        measured=measure_agreement(desk.store, card.filter, by=by or list(card.slices)),
        made=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        style=pages.source("look.css", "report.css"),
    )
    with writing(path) as file:
        file.write(page)
    desk.warn(f"Wrote {path}.")
